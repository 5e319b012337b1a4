#pragma once

#include "engines/swarm/cluster.h"
#include "http/json.h"

// The objects that the shim makes in a swarm. Each is labelled with its role, the plugin that it is
// for and its format, and its name follows from what it is for, so that it cannot be made twice.
namespace shim::swarm_api {

inline constexpr char kRoleLabel[] = "csi-shim.role";
inline constexpr char kDriverLabel[] = "csi-shim.driver";
inline constexpr char kFormatLabel[] = "csi-shim.format";
inline constexpr char kVolumeLabel[] = "csi-shim.volume";
inline constexpr char kNodeLabel[] = "csi-shim.node";
inline constexpr char kWriterLabel[] = "csi-shim.writer";
inline constexpr char kFormat[] = "1";

// Swarm tries to pull before it uses a local image. No registry can answer on this port.
inline constexpr char kHolderImage[] = "localhost:0/csi-shim-holder:1";

std::string NetworkName(const std::string& driver);
http::Json NetworkSpec(const std::string& driver);
http::Json HolderSpec(const std::string& driver, const swarm::Holder& holder,
                      const std::string& volume_name);
http::Json NudgeSpec(const std::string& driver);
http::Json SentinelSpec(const std::string& driver);

// `volume` is as Docker gives it.
http::Json SavedSpec(const std::string& driver, const http::Json& volume);
http::Json RestoredSpec(const http::Json& volume);

}  // namespace shim::swarm_api
