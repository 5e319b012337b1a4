#include "proxy/admin/parting_notice.h"

#include <unistd.h>

#include "lib/http/json.h"
#include "lib/os/file.h"

namespace shim::admin {
namespace {

constexpr char kFile[] = "/notice.json";
constexpr int kFormat = 1;
constexpr size_t kMaxBytes = 64 << 10;

}  // namespace

absl::Status LeavePartingNotice(const std::string& state_dir,
                                const std::optional<core::Notice>& notice) {
  const std::string path = state_dir + kFile;
  if (!notice) return unlink(path.c_str()) == 0 ? absl::OkStatus() : os::Error(path);
  return os::ReplaceFile(path, http::Dump({{"format", kFormat},
                                           {"topic", notice->topic},
                                           {"text", notice->text},
                                           {"remedy", notice->remedy}}));
}

std::optional<core::Notice> ReadPartingNotice(const std::string& state_dir) {
  const std::string text = os::ReadFile(state_dir + kFile, kMaxBytes).value_or("");
  const http::Json json = http::ParseJson(text).value_or(http::Json());
  if (http::Number(json, {"format"}) != kFormat) return std::nullopt;
  return core::Notice{http::Text(json, {"topic"}), http::Text(json, {"text"}),
                      http::Text(json, {"remedy"}), "", /*problem=*/true};
}

}  // namespace shim::admin
