#include "engines/nomad/failover/attach_guard.h"

#include "lib/base/text.h"

namespace shim::nomad {
namespace {

// Nomad sends no other controller call of this plugin meanwhile.
constexpr absl::Duration kPatience = absl::Seconds(25);
constexpr absl::Duration kPause = absl::Milliseconds(250);

struct Obstacle {
  std::string text;  // Empty if there is none.
  bool passing = false;
};

Obstacle OtherMount(const AttachGuard& guard, const core::Request& attach) {
  const ClusterView& view = *guard.watcher.view();
  const VolumeState& state = view.Of(attach.volume_id);
  const Membership members = guard.watcher.MembershipOf(view.nodes);
  for (const Mount& mount : state.mounts) {
    const Attachment* attachment = state.AttachmentTo(mount.node);
    if (mount.node == attach.node_id || mount.fenced || !view.nodes.contains(mount.node_id) ||
        attachment == nullptr || !core::IsSingleNode(attach.access)) {
      continue;
    }
    const Node& node = view.nodes.at(mount.node_id);
    if (node.status == Node::Status::kReady) {
      if (members.IsCatchingUp(node.id) || !IsClaimed(state, *attachment, view.nodes))
        return {"node " + node.name + " to unmount it", members.IsCatchingUp(node.id)};
    } else if (guard.link.policy.hold_down_node_detach) {
      const core::Failover* stored = Outages::StoredFor(state, node);
      const bool soon = guard.outages.IsAboutToFailOver(state, node);
      return {"its failover from node " + node.name,
              soon && (stored == nullptr || stored->error.empty())};
    }
  }
  return {};
}

// Only where the detach is the proof does an attach undo that, so only there is Nomad asked afresh.
async::Task<Obstacle> OldMount(const AttachGuard& guard, const core::Request& attach) {
  const Link& link = guard.link;
  const Mount* seen = guard.watcher.view()->Of(attach.volume_id).MountOn(attach.node_id);
  bool revoked = seen != nullptr && seen->revoked;
  if (revoked || (link.policy.detach_fences && core::IsSingleNode(attach.access))) {
    const auto read = co_await link.api.ReadVariable(
        link.paths().Mount(attach.volume_id, attach.node_id), Block());
    if (!read.ok()) {
      co_return Obstacle{"Nomad's API to show that the node has no old mount (" +
                         base::Why(read.status()) + ")"};
    }
    const Mount mount = DecodeMount(*read).value_or(Mount());
    revoked = mount.revoked;
    // Only the node that wrote the record can delete it, and a rebuilt machine has another ID.
    const Nodes& nodes = guard.watcher.view()->nodes;
    const auto is_successor = [&](const auto& one) {
      return one.first != mount.node_id && one.second.csi_id == attach.node_id &&
             one.second.status == Node::Status::kReady;
    };
    if (revoked && std::ranges::any_of(nodes, is_successor))
      co_return Obstacle{"the purge of the node that had its CSI ID before"};
  }
  co_return revoked ? Obstacle{"that node to drop its old mount", true} : Obstacle();
}

}  // namespace

async::Task<absl::Status> AttachGuard::Admit(core::Operation& operation) const {
  const core::Request& attach = operation.request;
  const absl::Time limit = link.Now() + kPatience;
  while (link.Guards() && !operation.IsUnwanted()) {
    Obstacle obstacle = OtherMount(*this, attach);
    if (obstacle.text.empty()) obstacle = co_await OldMount(*this, attach);
    if (obstacle.text.empty()) break;
    // A refusal doubles the allocation's pause, so it does not go by an old view.
    const bool outdated = watcher.IsFresh() && watcher.view()->asked < operation.since;
    if (!(obstacle.passing || outdated) || link.Now() >= limit || link.operations.stopping)
      co_return absl::FailedPreconditionError("its attach waits for " + obstacle.text);
    operation.waits_for = obstacle.text;
    co_await operation.StandAside(kPause);
  }
  co_return absl::OkStatus();
}

}  // namespace shim::nomad
