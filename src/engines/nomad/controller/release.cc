#include "engines/nomad/controller/release.h"

#include "engines/nomad/controller/wake.h"
#include "engines/nomad/replace/replace.h"
#include "lib/base/text.h"

namespace shim::nomad {
namespace {

// An error names a user. With `only_on_gone`, those on other nodes do not count.
absl::Status CheckNoUser(const VolumeState& state, const Membership& members, bool only_on_gone) {
  for (const Volume& volume : state.registrations) {
    for (const Allocation& claim : volume.claims) {
      const bool gone = members.Of(claim.node_id, "") == Presence::kGone;
      if (claim.ended || (gone ? claim.told_to_stop : only_on_gone)) continue;
      return absl::FailedPreconditionError(
          Mention(claim) + " uses it on node " + members.NameOf(claim.node_id, "") +
          (gone ? "; " + DeclareGone(members, state.id, claim.node_id, "") : ""));
    }
  }
  return absl::OkStatus();
}

// An attachment that nobody recorded is known only by the operator's word.
std::string DeclaredCsiId(const VolumeState& state, const Membership& members) {
  for (const Attachment& attachment : state.attachments) {
    if (members.IsDeclaredGone(attachment.node_id, attachment.node)) return attachment.node;
  }
  for (const auto& [id, node] : members.nodes) {
    if (members.IsDeclaredGone(id, node.csi_id)) return node.csi_id;
  }
  return members.declared_gone;
}

// Adds what has to be done about one registration's claims.
absl::Status PlanClaims(const Volume& volume, const Verdict& verdict, core::ReleasePlan& plan) {
  if (verdict.kind == Verdict::Kind::kKept) {
    return absl::FailedPreconditionError(
        verdict.notice.text + (verdict.notice.remedy.empty() ? "" : "; ") + verdict.notice.remedy);
  }
  if (verdict.kind == Verdict::Kind::kLeaked) {
    plan.steps.push_back("wake Nomad to release its claim on " + volume.name.ToString());
  } else if (verdict.kind == Verdict::Kind::kPinned) {
    plan.steps.push_back("replace the registration " + volume.name.ToString());
  }
  return absl::OkStatus();
}

}  // namespace

async::Task<absl::StatusOr<core::ReleasePlan>> PlanRelease(Link& link, Watcher& watcher,
                                                           const core::AttachRule& attaches,
                                                           core::ReleaseRequest release) {
  const auto evidence = co_await GatherEvidence(watcher, release.volume_id);
  if (!evidence.ok()) co_return base::Within("Nomad cannot say who uses it", evidence.status());
  const VolumeState& state = evidence->state;
  const Membership members = watcher.MembershipOf(evidence->nodes, release.node_gone);

  const absl::Status no_user = CheckNoUser(state, members, !release.node_gone.empty());
  if (!no_user.ok()) co_return no_user;

  // An allocation that waits for the gone node's attachment to end already has a claim.
  const bool only_gone_node = !CheckNoUser(state, members, /*only_on_gone=*/false).ok();
  core::ReleasePlan plan = {.stages = !only_gone_node};
  std::set<std::string> nodes;
  if (link.attaches) nodes.insert(DeclaredCsiId(state, members));
  if (!only_gone_node) {
    for (const Volume& volume : state.registrations) {
      const Verdict verdict = Judge(volume, state.attachments, members, link.attaches);
      const absl::Status planned = PlanClaims(volume, verdict, plan);
      if (!planned.ok()) co_return planned;
    }
    for (const Attachment& attachment : state.attachments) nodes.insert(attachment.node);
    for (const core::Step& step :
         attaches.ledger.Steps(release.volume_id, core::Level::kAttached)) {
      if (core::IsHeld(step)) nodes.insert(step.place);
    }
  }
  for (const Mount& mount : watcher.view()->Of(release.volume_id).mounts) {
    if (members.Of(mount) == Presence::kGone && !mount.fenced)
      plan.steps.push_back("forget its mount on node " + members.NameOf(mount));
  }
  nodes.erase("");
  for (const std::string& node : nodes) {
    // Once woken, Nomad unmounts and detaches there by itself.
    const Attachment there = {.node = node};
    if (!only_gone_node && members.Of("", node) == Presence::kUp &&
        IsClaimed(state, there, evidence->nodes))
      continue;
    const absl::Status unused = co_await CheckUnused(link, members, state, node);
    if (!unused.ok()) co_return unused;
    plan.nodes.push_back(node);
  }
  co_return plan;
}

async::Task<absl::Status> EndClaims(Link& link, Watcher& watcher, const core::AttachRule& attaches,
                                    core::ReleaseRequest release) {
  const auto evidence = co_await GatherEvidence(watcher, release.volume_id);
  if (!evidence.ok()) co_return evidence.status();
  const Membership members = watcher.MembershipOf(evidence->nodes, release.node_gone);
  absl::Status status;
  const std::vector<Mount> mounts = watcher.view()->Of(release.volume_id).mounts;
  for (const Mount& mount : mounts) {
    status = co_await ForgetMount(link, watcher, mount.path, release.node_gone);
    if (!status.ok()) co_return status;
  }
  for (const Volume& volume : evidence->state.registrations) {
    const Verdict verdict = Judge(volume, evidence->state.attachments, members, link.attaches);
    if (verdict.kind == Verdict::Kind::kLeaked) {
      status = co_await Wake(link, watcher, release.volume_id);
    } else if (verdict.kind == Verdict::Kind::kPinned) {
      status = co_await Replace(link, watcher, attaches, release.volume_id, volume.name,
                                release.node_gone,
                                /*woken_in_vain=*/false);
    }
    if (!status.ok()) break;
  }
  co_return status;
}

}  // namespace shim::nomad
