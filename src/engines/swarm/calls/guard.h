#pragma once

#include "core/calls/history.h"
#include "core/calls/tracer.h"
#include "engines/swarm/api.h"
#include "engines/swarm/named/mounts.h"

namespace shim::swarm {

// Keeps a volume for the containers on this node.
struct Guard {
  // An error if a container uses that volume here, or may. `volume_id` is Swarm's.
  async::Task<absl::Status> CheckUnused(std::string volume_id) const;

  // These give a refusal, or nothing if the call may go on.
  async::Task<std::optional<core::Answer>> BeforeUnpublish(const core::Request& unpublish) const;
  // A container may have taken the mount in between. It keeps its own copy of that, and comes to no
  // harm as long as the volume stays staged and attached.
  async::Task<std::optional<core::Answer>> AfterUnpublish(const core::Request& unpublish) const;

  const async::Executor& executor;
  core::Host& host;
  core::Mode mode;
  core::CallHistory& history;
  core::Tracer& tracer;
  // Null without the Docker API, and `mode` is then off.
  Api* api;
  NamedMounts* named;
};

}  // namespace shim::swarm
