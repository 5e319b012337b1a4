#include "lib/docker/own_image.h"

#include <absl/strings/str_cat.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "lib/os/descriptor.h"

namespace shim::docker {

absl::Status VisitProgram(const std::string& file, const std::string& path,
                          const tar::Visitor& visit) {
  struct stat info {};
  if (stat(file.c_str(), &info) != 0) return os::Error("cannot read " + file);
  return visit({.path = path, .mode = S_IFREG | 0755, .size = info.st_size}, tar::FileSource(file));
}

absl::Status ImportImage(const Client& docker, const std::string& name, const tar::Tree& files,
                         const std::map<std::string, std::string>& labels,
                         const std::string& platform) {
  std::string changes = R"(ENTRYPOINT ["/csi-shim"])";
  for (const auto& [key, value] : labels) {
    absl::StrAppend(&changes, "\nLABEL ", http::Dump(key), "=", http::Dump(value));
  }
  const std::string query =
      http::Query({{"fromSrc", "-"}, {"repo", name}, {"changes", changes}, {"platform", platform}});
  return base::Within("cannot import " + name,
                      docker.Transfer({.method = "POST",
                                       .target = "/images/create" + query,
                                       .headers = {{"Content-Type", "application/x-tar"}},
                                       .timeout = absl::Minutes(10),
                                       .upload = [&](const http::Sink& sink) {
                                         return tar::WriteArchive(files, sink);
                                       }}));
}

absl::Status ImportOwnImage(const Client& docker, const std::string& name,
                            const std::map<std::string, std::string>& labels) {
  const tar::Tree files = [](const tar::Visitor& visit) {
    return VisitProgram(kOwnProgram, "csi-shim", visit);
  };
  return ImportImage(docker, name, files, labels, "");
}

}  // namespace shim::docker
