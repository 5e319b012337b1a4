#pragma once

#include "core/model/driver_call.h"
#include "engines/swarm/named/adoption.h"
#include "engines/swarm/named/host_volumes.h"
#include "engines/swarm/named/restarts.h"
#include "engines/swarm/named/swarm_volumes.h"

namespace shim::swarm {

// Answers Docker's volume driver calls.
class VolumeDriver {
 public:
  // `store` is the host's own, for the time without a swarm.
  VolumeDriver(const core::Services& core, Watcher& watcher, Api& store, absl::Duration interval,
               NamedMounts& mounts, const Guard& guard, NodeCalls& node_calls);

  async::Task<absl::StatusOr<core::DriverReply>> Serve(core::DriverCall call);
  void AfterPoll();
  void Describe(core::Report& report) const;

  HostWatcher& host_watcher() { return host_watcher_; }
  HostVolumes& host() { return host_; }

 private:
  async::Task<absl::Status> Identify();
  async::Task<absl::Status> Create(core::DriverCall call);
  async::Task<absl::Status> Remove(std::string name);
  async::Task<absl::StatusOr<core::DriverReply>> Get(std::string name);
  core::DriverReply List() const;
  async::Task<absl::StatusOr<core::DriverReply>> Mount(core::DriverCall call);
  async::Task<std::variant<std::string, Hindrance>> TryMount(const NamedMounts::Waiter& waiter,
                                                             std::string mount_id);
  absl::Status GiveUp(const std::string& name, const Hindrance& hindrance);
  bool IsOnHost(const std::string& name) const;

  const core::Services core_;
  Watcher& watcher_;
  NamedMounts& mounts_;
  HostWatcher host_watcher_;
  HostVolumes host_;
  SwarmVolumes swarm_{core_, watcher_};
  Claims claims_{core_, watcher_, mounts_};
  Adoption adoption_;
  Restarts restarts_{core_, watcher_.api()};
};

}  // namespace shim::swarm
