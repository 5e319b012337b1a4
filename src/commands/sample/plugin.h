#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "commands/sample/options.h"

namespace shim::sample {

// A CSI plugin over local folders that is strict about the order of calls. Plugins that share a
// root folder act as one storage system with several nodes. It serves until it is destroyed.
class Plugin {
 public:
  static absl::StatusOr<std::unique_ptr<Plugin>> Listen(const std::string& socket, Options options);
  virtual ~Plugin() = default;
};

}  // namespace shim::sample
