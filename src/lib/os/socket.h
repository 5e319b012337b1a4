#pragma once

#include <string>

#include "lib/os/descriptor.h"

namespace shim::os {

// The one path meant by /a/b.sock, unix:/a/b.sock, unix:///a/b.sock and unix://a/b.sock. A bare
// relative path is taken from the current folder. Anything else is an INVALID_ARGUMENT.
absl::StatusOr<std::string> SocketPath(const std::string& text);

// It takes a path of any length, and gives UNAVAILABLE or NOT_FOUND if nothing listens.
absl::StatusOr<Descriptor> Connect(const std::string& path);

// Tells systemd that a unit of Type=notify has started. It does nothing elsewhere.
void NotifyReady();

// A name for `path` that fits a socket address however long its folder's name is. It is valid in
// this process for as long as `folder` is open.
struct ShortPath {
  std::string path;
  Descriptor folder;
};
absl::StatusOr<ShortPath> Shorten(const std::string& path);

}  // namespace shim::os
