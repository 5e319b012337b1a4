#pragma once

#include <iosfwd>

#include "commands/reach/folder.h"
#include "lib/http/client.h"

// Both ends of proto/relay.proto.
namespace shim::reach {

inline constexpr char kGreeting[] = "csi-shim relay 1";

// Answers the questions on `in` until that ends. The process is killed if none comes for long.
void RunRelay(const Folder& folder, std::istream& in, std::ostream& out);

// Has the engine start a relay. It is called at the first question, and again after an error.
using StartRelay = std::function<absl::StatusOr<std::unique_ptr<http::Stream>>()>;

std::shared_ptr<const Folder> RemoteFolder(std::string plugin, std::string node, StartRelay start);

}  // namespace shim::reach
