#include "commands/copy/local_volume.h"

#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "lib/base/status.h"

namespace shim::copy {

absl::Status CheckLocalSource(const docker::Client& docker, const std::string& name) {
  const absl::StatusOr<http::Json> volume = docker.Get("/volumes/" + http::Escape(name));
  if (absl::IsNotFound(volume.status()) ||
      (volume.ok() && !http::At(*volume, {"ClusterVolume"}).is_null())) {
    return absl::NotFoundError("that node has no local volume " + name +
                               ": see docker volume ls there");
  }
  RETURN_IF_ERROR(volume.status());
  ASSIGN_OR_RETURN(const http::Json containers,
                   docker.Get("/containers/json" + docker::Where({{"volume", name}})));
  std::vector<std::string> writers;
  for (const http::Json& container : http::Items(containers)) {
    for (const http::Json& mount : http::Items(container, {"Mounts"})) {
      if (http::Text(mount, {"Name"}) != name || !http::Flag(mount, {"RW"})) continue;
      writers.emplace_back(
          absl::StripPrefix(absl::StrJoin(http::Texts(container, {"Names"}), " "), "/"));
    }
  }
  if (writers.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("the source is in use by " + absl::StrJoin(writers, ", ") +
                                       ", and a local volume has no snapshots; stop that first");
}

}  // namespace shim::copy
