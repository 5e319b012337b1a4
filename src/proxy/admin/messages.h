#pragma once

#include <absl/time/time.h>

#include <string>

#include "admin.pb.h"
#include "lib/base/text.h"

// Small conveniences for the messages of proto/admin.proto.
namespace shim {

namespace api = csishim::admin;

namespace admin {

absl::Time TimeOf(const google::protobuf::Timestamp& stamp);
google::protobuf::Timestamp StampOf(absl::Time time);

using base::Utf8;

enum class Level { kOk, kNote, kWarning, kProblem };
std::string Name(Level level);
void Add(api::Findings& findings, Level level, const std::string& topic, const std::string& text,
         const std::string& remedy = "");

api::Notice NoticeOf(const std::string& topic, const std::string& text,
                     const std::string& remedy = "");

}  // namespace admin
}  // namespace shim
