#pragma once

#include "engines/swarm/state/cluster.h"
#include "lib/http/json.h"

// Docker's JSON as the rules' plain structs. An object that lacks what decisions rest on is an
// error, and a word that is not known reads as the one that keeps the volume. An empty result is an
// object that is of no concern.
namespace shim::swarm_api {

template <typename T>
using Read = absl::StatusOr<std::optional<T>>;

std::optional<absl::Time> TimeOf(const http::Json& text);
core::Context ContextOf(const http::Json& map);

// From a node's spec. The leader's shim pauses only an active node, and only for a moment, so such
// a node counts as active.
std::string NodeAvailability(const http::Json& spec);

Read<swarm::Node> ReadNode(const http::Json& node, const std::string& driver);
Read<swarm::Volume> ReadVolume(const http::Json& volume, const std::string& driver);
Read<swarm::Task> ReadTask(const http::Json& task, const std::string& driver);
Read<swarm::Service> ReadService(const http::Json& service, const std::string& driver);
Read<swarm::Saved> ReadSaved(const http::Json& config, const std::string& driver);
Read<swarm::Container> ReadContainer(const http::Json& container, const std::string& driver);
absl::StatusOr<swarm::Self> ReadSelf(const http::Json& info, const std::string& driver);

// "name" is "name:latest".
std::string Tagged(const std::string& driver);

}  // namespace shim::swarm_api
