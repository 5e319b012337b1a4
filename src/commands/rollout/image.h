#pragma once

#include <map>
#include <string>
#include <vector>

#include "commands/wrap/plugin.h"

// The image of the jobs. It holds the shim and, for a new version of the plugin, that plugin. It
// holds nothing of any node's.
namespace shim::rollout {

absl::Status CheckRepository(const std::string& repository);

// Where this engine last pushed or pulled such an image.
absl::StatusOr<std::string> LastRepository(const docker::Client& docker);

// For a job. Docker refuses to remove the image that it runs from.
void RemoveEarlierImages(const docker::Client& docker);

// The files of this program and of the `others`, by their processor.
absl::StatusOr<std::map<std::string, std::string>> Programs(const std::vector<std::string>& others);

struct Image {
  std::string architecture;
  std::string program;
  const wrap::Plugin* source = nullptr;
};

// Returns the image's name with its digest, since a job has root on its node and a tag can change.
absl::StatusOr<std::string> PushImage(const docker::Client& docker, const Image& image,
                                      const std::string& repository, const std::string& auth,
                                      const wrap::Console& console);

}  // namespace shim::rollout
