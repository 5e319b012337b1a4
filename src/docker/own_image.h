#pragma once

#include <map>
#include <string>

#include "docker/client.h"
#include "tar/tar.h"

namespace shim::docker {

// Gives `visit` the running program, as the file `path`.
absl::Status VisitOwnProgram(const std::string& path, const tar::Visitor& visit);

// Imports an image that holds only this program, at /csi-shim, which is also its entrypoint.
// `name` is NAME[:TAG]; an image that had the name loses it. Labels are the caller's own words.
absl::Status ImportOwnImage(const Client& docker, const std::string& name,
                            const std::map<std::string, std::string>& labels = {});

}  // namespace shim::docker
