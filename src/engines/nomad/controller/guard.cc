#include "engines/nomad/controller/guard.h"

#include <algorithm>

#include "lib/base/text.h"

namespace shim::nomad {
namespace {

// A list may have left the volume out, and a collected allocation names no node.
bool MayHaveLostClaim(const VolumeState& state, const std::string& node_id) {
  return state.registrations.empty() ||
         std::ranges::any_of(state.registrations, [&](const Volume& volume) {
           return std::ranges::any_of(volume.claims, [&](const Allocation& claim) {
             return claim.node_id.empty() || (claim.node_id == node_id && claim.state == "lost");
           });
         });
}

absl::Status Unchecked(const absl::Status& error) {
  return absl::UnavailableError("not detached until Nomad's API shows that the node is done: " +
                                base::Why(error));
}

}  // namespace

std::optional<Objection> FindOccupant(const VolumeState& state, const Nodes& nodes,
                                      const std::string& node) {
  for (const Volume& volume : state.registrations) {
    for (const Allocation& claim : volume.claims) {
      const auto listed = nodes.find(claim.node_id);
      if (claim.ended || listed == nodes.end()) continue;
      const Node& host = listed->second;
      // A node reports no CSI ID while its plugin restarts, and may then be the one that is meant.
      const bool meant = host.csi_id == node || (host.csi_id.empty() && claim.state != "pending");
      if (host.status != Node::Status::kReady || !meant) continue;
      Objection occupant = {Mention(claim) + " uses it on that node"};
      for (const Volume& other : state.registrations) {
        for (const Allocation& past : other.claims) {
          occupant.shares_storage |=
              other.name != volume.name && past.ended && past.node_id == claim.node_id;
        }
      }
      return occupant;
    }
  }
  return std::nullopt;
}

async::Task<absl::StatusOr<std::optional<Objection>>> Guard::FindUser(
    const absl::StatusOr<VolumeEvidence>& evidence, std::string node) {
  if (!evidence.ok()) co_return evidence.status();
  if (const auto occupant = FindOccupant(evidence->state, evidence->nodes, node))
    co_return occupant;
  const auto mount = co_await FindMount(link_, watcher_, *evidence, node);
  if (!mount.ok()) co_return mount.status();
  if (mount->has_value()) co_return Objection{"it is still mounted on that node"};
  co_return std::nullopt;
}

absl::Status Guard::CheckNotCutOff(const VolumeState& state, const Nodes& nodes,
                                   const std::string& node) const {
  const Attachment* recorded = state.AttachmentTo(node);
  if (!link_.policy.hold_down_node_detach || (recorded != nullptr && recorded->released))
    return absl::OkStatus();
  const Membership members = watcher_.MembershipOf(nodes);
  std::string node_id = recorded == nullptr ? "" : recorded->node_id;
  if (const Node* listed = members.WithCsiId(node); listed != nullptr && node_id.empty())
    node_id = listed->id;
  const std::string name = members.NameOf(node_id, node);
  if (members.Of(node_id, node) == Presence::kAway) {
    return absl::FailedPreconditionError("not detached from node " + name +
                                         ", which is not ready and may still be writing");
  }
  // A shim that has just started has not seen the node come back.
  const bool unseen =
      link_.Now() - watcher_.first_seen() < kTimeToCatchUp && MayHaveLostClaim(state, node_id);
  if (!unseen && !members.IsCatchingUp(node_id)) return absl::OkStatus();
  return absl::FailedPreconditionError("not detached from node " + name +
                                       ", which has only just come back");
}

async::Task<absl::Status> Guard::CheckDetach(const core::Detach& detach) {
  const core::Mode mode = link_.policy.repairs.guard;
  const bool holds = link_.policy.hold_down_node_detach;
  if (!link_.api.IsSetUp() || (!holds && mode == core::Mode::kOff)) co_return absl::OkStatus();
  // Both checks go by one list of nodes, or a node that went down between them would pass both.
  const auto evidence = co_await GatherEvidence(watcher_, detach.volume_id);
  if (holds) {
    if (!evidence.ok()) co_return Unchecked(evidence.status());
    const absl::Status present = CheckNotCutOff(evidence->state, evidence->nodes, detach.node_id);
    if (!present.ok() || mode == core::Mode::kOff) co_return present;
  }
  const auto user = co_await FindUser(evidence, detach.node_id);
  if (user.ok() && !user->has_value()) co_return absl::OkStatus();
  const absl::Status objection =
      user.ok() ? absl::FailedPreconditionError("not detached while " + (*user)->text)
                : Unchecked(user.status());
  const core::Reason why("guard", base::Why(objection));
  co_return link_.tracer.Permits(mode, detach.volume_id, why) ? objection : absl::OkStatus();
}

}  // namespace shim::nomad
