#pragma once

#include "core/failover/prospect.h"
#include "engines/nomad/explain/waiters.h"

namespace shim::nomad {

// What the latest view shows of the volumes on nodes that are not ready.
class Outages {
 public:
  Outages(const Link& link, const Watcher& watcher, const Waiters& waiters)
      : link_(link), watcher_(watcher), waiters_(waiters) {}

  // The nodes that are listed, are not ready, and have a claim, an attachment or a mount.
  std::vector<const Node*> AwayNodesOf(const VolumeState& state) const;
  // The one that is not over, or else the one of the node's present outage.
  static const core::Failover* StoredFor(const VolumeState& state, const Node& node);
  core::Prospect ProspectOf(const VolumeState& state, const Node& node) const;
  // As it would be stored now.
  core::Failover FailoverOf(const VolumeState& state, const Node& node, core::Proof proof) const;

  bool IsAboutToFailOver(const VolumeState& state, const Node& node) const;
  // Nomad's client pauses for up to a minute between two claims, and nothing can hurry it. So the
  // old claim ends shortly before the failover, while the records keep the volume on its node. The
  // next allocation then waits in its attach or its mount, which goes on at once.
  bool MayEndClaim(const VolumeState& state, const Node& node) const;
  bool MayEndClaim(const VolumeState& state, const std::string& csi_node) const;

  // Those that wait for the volume.
  std::vector<Unstarted> WaitersOf(const VolumeState& state) const;

  absl::Time acting_since = absl::InfinitePast();

 private:
  core::Outage OutageOf(const VolumeState& state, const Node& node) const;

  const Link& link_;
  const Watcher& watcher_;
  const Waiters& waiters_;
};

}  // namespace shim::nomad
