#pragma once

#include <map>
#include <string>

#include "lib/docker/client.h"
#include "lib/tar/tar.h"

namespace shim::docker {

inline constexpr char kOwnProgram[] = "/proc/self/exe";

// Gives `visit` the program in `file`, as the entry `path`.
absl::Status VisitProgram(const std::string& file, const std::string& path,
                          const tar::Visitor& visit);

// Imports an image whose entrypoint is /csi-shim. `name` is NAME[:TAG]; an image that had the name
// loses it. Labels are the caller's own words. An empty `platform` is the engine's.
absl::Status ImportImage(const Client& docker, const std::string& name, const tar::Tree& files,
                         const std::map<std::string, std::string>& labels,
                         const std::string& platform);

// The same for one that holds only this program.
absl::Status ImportOwnImage(const Client& docker, const std::string& name,
                            const std::map<std::string, std::string>& labels = {});

}  // namespace shim::docker
