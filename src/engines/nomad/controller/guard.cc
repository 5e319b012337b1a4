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

// An allocation that holds a claim on a ready node, and has not ended.
async::Task<absl::StatusOr<std::optional<Objection>>> Guard::FindOccupant(std::string volume_id,
                                                                          std::string node) {
  const std::shared_ptr<const ClusterView> view = watcher_.view();
  const auto registrations = co_await watcher_.Registrations(volume_id);
  if (!registrations.ok()) co_return registrations.status();
  for (const Volume& volume : *registrations) {
    for (const Allocation& claim : volume.claims) {
      if (claim.ended) continue;
      const auto known = view->nodes.find(claim.node_id);
      const Node before = known == view->nodes.end() ? Node() : known->second;
      const Block at_once;
      const auto read =
          co_await link_.api.ReadNode(claim.node_id, link_.deployment.plugin, at_once);
      if (!read.ok()) co_return read.status();
      const Node now = read->value_or(Node());
      // A node reports no CSI ID while its plugin restarts, and may then be the one that is meant.
      const bool unknown = now.csi_id.empty() && before.csi_id.empty() && claim.state != "pending";
      const bool meant = unknown || now.csi_id == node || before.csi_id == node;
      if (now.status != Node::Status::kReady || !meant) continue;
      Objection occupant = {Mention(claim) + " uses it on that node"};
      for (const Volume& other : *registrations) {
        for (const Allocation& past : other.claims) {
          occupant.shares_storage |=
              other.name != volume.name && past.ended && past.node_id == claim.node_id;
        }
      }
      co_return occupant;
    }
  }
  co_return std::nullopt;
}

async::Task<absl::StatusOr<std::optional<Objection>>> Guard::FindUser(std::string volume_id,
                                                                      std::string node) {
  const auto occupant = co_await FindOccupant(volume_id, node);
  if (!occupant.ok() || occupant->has_value()) co_return occupant;
  const auto mount = co_await FindMount(link_, watcher_, volume_id, node);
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
  if (!link_.api.IsSetUp()) co_return absl::OkStatus();
  if (link_.policy.hold_down_node_detach) {
    const auto evidence = co_await GatherEvidence(watcher_, detach.volume_id);
    if (!evidence.ok()) co_return Unchecked(evidence.status());
    const absl::Status present = CheckNotCutOff(evidence->state, evidence->nodes, detach.node_id);
    if (!present.ok()) co_return present;
  }
  const core::Mode mode = link_.policy.repairs.guard;
  if (mode == core::Mode::kOff) co_return absl::OkStatus();
  const auto user = co_await FindUser(detach.volume_id, detach.node_id);
  if (user.ok() && !user->has_value()) co_return absl::OkStatus();
  const absl::Status objection =
      user.ok() ? absl::FailedPreconditionError("not detached while " + (*user)->text)
                : Unchecked(user.status());
  const core::Reason why("guard", base::Why(objection));
  co_return link_.tracer.Permits(mode, detach.volume_id, why) ? objection : absl::OkStatus();
}

}  // namespace shim::nomad
