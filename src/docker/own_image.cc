#include "docker/own_image.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include "base/status.h"
#include "os/descriptor.h"

namespace shim::docker {

absl::Status VisitOwnProgram(const std::string& path, const tar::Visitor& visit) {
  constexpr char kSelf[] = "/proc/self/exe";
  struct stat info {};
  if (stat(kSelf, &info) != 0) return os::Error("cannot read this program's own file");
  return visit({.path = path, .mode = S_IFREG | 0755, .size = info.st_size},
               tar::FileSource(kSelf));
}

absl::Status ImportOwnImage(const Client& docker, const std::string& name,
                            const std::map<std::string, std::string>& labels) {
  std::string changes = R"(ENTRYPOINT ["/csi-shim"])";
  for (const auto& [key, value] : labels) {
    absl::StrAppend(&changes, "\nLABEL ", http::Dump(key), "=", http::Dump(value));
  }
  const tar::Tree files = [](const tar::Visitor& visit) {
    return VisitOwnProgram("csi-shim", visit);
  };
  const std::string query = http::Query({{"fromSrc", "-"}, {"repo", name}, {"changes", changes}});
  ASSIGN_OR_RETURN(const http::Response response,
                   docker.Send({.method = "POST",
                                .target = "/images/create" + query,
                                .headers = {{"Content-Type", "application/x-tar"}},
                                .timeout = absl::Minutes(2),
                                .upload = [&](const http::Sink& sink) {
                                  return tar::WriteArchive(files, sink);
                                }}));
  // A failure after the first byte of the reply is one of its lines.
  for (const absl::string_view line : absl::StrSplit(response.body, '\n', absl::SkipWhitespace())) {
    ASSIGN_OR_RETURN(const http::Json event, http::ParseJson({line.data(), line.size()}));
    std::string error = http::Text(event, {"errorDetail", "message"});
    if (error.empty()) error = http::Text(event, {"error"});
    if (!error.empty())
      return absl::UnknownError(absl::StrCat("cannot import ", name, ": ", error));
  }
  return absl::OkStatus();
}

}  // namespace shim::docker
