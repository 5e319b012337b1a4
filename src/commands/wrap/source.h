#pragma once

#include <string>
#include <vector>

#include "commands/wrap/contents.h"
#include "commands/wrap/docker_plugins.h"
#include "commands/wrap/operator_settings.h"
#include "commands/wrap/progress.h"

namespace shim::wrap {

// What a plugin is made from.
struct Source {
  enum class Kind { kImage, kInstalled, kFolder };
  Kind kind;
  std::string name;
  std::vector<std::string> references;  // Names that it goes by, for the choice of a profile.
  Json config;                          // For an image, its "Config"; else config.json.
  tar::Tree rootfs;                     // Can be read more than once.
  Contents contents;
  OperatorSettings settings;
};

absl::StatusOr<Source> ReadFolder(const std::string& folder);

// NOT_FOUND if the engine has no such image. Its files are kept in a nameless file in `scratch`.
absl::StatusOr<Source> ReadImage(const docker::Client& docker, const std::string& image,
                                 const std::string& scratch, const Console& console);

// What a plugin has written into its root file system may be data to keep, or its tokens.
enum class Files { kAsInstalled, kAsTheyAre };
absl::StatusOr<Source> ReadInstalled(const Host& host, const Json& plugin, Files files);

}  // namespace shim::wrap
