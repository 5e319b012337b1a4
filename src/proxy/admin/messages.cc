#include "proxy/admin/messages.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"

namespace shim::admin {

absl::Time TimeOf(const google::protobuf::Timestamp& stamp) {
  return absl::FromUnixSeconds(stamp.seconds()) + absl::Nanoseconds(stamp.nanos());
}

google::protobuf::Timestamp StampOf(absl::Time time) {
  constexpr int64_t kEndOfYear9999 = 253402300799;  // JSON has no form for a later one.
  const int64_t millis = std::clamp<int64_t>(absl::ToUnixMillis(time), 0, kEndOfYear9999 * 1000);
  google::protobuf::Timestamp stamp;
  stamp.set_seconds(millis / 1000);
  stamp.set_nanos(static_cast<int32_t>(millis % 1000 * 1000000));
  return stamp;
}

std::string Name(Level level) {
  constexpr std::array kNames = {"ok", "note", "warning", "problem"};
  return kNames.at(static_cast<size_t>(level));
}

void Add(api::Findings& findings, Level level, const std::string& topic, const std::string& text,
         const std::string& remedy) {
  api::Finding& finding = *findings.add_findings();
  finding.set_level(Name(level));
  finding.set_topic(topic);
  finding.set_text(Utf8(text));
  finding.set_remedy(Utf8(remedy));
}

api::Notice NoticeOf(const std::string& topic, const std::string& text, const std::string& remedy) {
  api::Notice notice;
  notice.set_topic(topic);
  notice.set_text(Utf8(text));
  notice.set_remedy(Utf8(remedy));
  return notice;
}

}  // namespace shim::admin
