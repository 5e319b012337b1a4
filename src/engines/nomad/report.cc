#include "engines/nomad/report.h"

#include <absl/strings/str_split.h>

#include <algorithm>

namespace shim::nomad {
namespace {

using Phase = core::Claim::Phase;

constexpr absl::Duration kStuckAfterEnding = absl::Minutes(1);

Phase PhaseOf(const Allocation& claim) {
  if (claim.ended) return Phase::kUnmounting;
  return claim.state == "pending" ? Phase::kAttaching : Phase::kInUse;
}

bool HasLongEnded(const Volume& volume, absl::Time now) {
  return std::any_of(volume.claims.begin(), volume.claims.end(), [&](const Allocation& claim) {
    return claim.ended && (!claim.since || now - *claim.since > kStuckAfterEnding);
  });
}

void AddClaims(const Volume& volume, const VolumeState& state, const Membership& members,
               core::VolumeReport& report) {
  for (const Allocation& claim : volume.claims) {
    const bool only_place = claim.node_id.empty() && state.attachments.size() == 1;
    const std::string& node = only_place ? state.attachments.front().node_id : claim.node_id;
    report.claims.push_back({node, PhaseOf(claim)});
    if (!claim.ended) {
      report.users.push_back({Mention(claim), members.NameOf(node, ""),
                              claim.told_to_stop ? "stopping" : claim.state, claim.since});
    }
  }
}

void AddAttachments(const VolumeState& state, const Membership& members,
                    core::VolumeReport& report) {
  for (const Attachment& attachment : state.attachments) {
    if (report.volume.Find(core::Level::kAttached, attachment.node) == nullptr) {
      report.volume.steps.push_back(
          {.level = core::Level::kAttached,
           .place = attachment.node,
           .since = attachment.seen,
           .state = attachment.settled ? core::StepState::kHeld : core::StepState::kUncertain,
           .hearsay = true});
    }
    if (IsClaimed(state, attachment, members.nodes)) continue;
    const std::string name = members.NameOf(attachment.node_id, attachment.node);
    core::Notice notice = {"stale-attachment",
                           "it is attached to node " + name + " without a claim"};
    if (members.Of(attachment.node_id, attachment.node) == Presence::kAway) {
      notice.text += ", and stays so while that node is not ready";
      notice.remedy =
          "if the node is gone for good, purge it, or run release with --node-gone " + name;
      report.stuck = true;
    } else {
      notice.text += "; the shim detaches it once it is sure that nothing there uses it";
    }
    report.outlook.push_back(std::move(notice));
  }
}

}  // namespace

void DescribeCluster(const Link& link, const Watcher& watcher, const Reconciler& reconciler,
                     core::Report& report) {
  const std::shared_ptr<const ClusterSnapshot> snapshot = watcher.snapshot();
  const Membership members = watcher.MembershipOf(snapshot->nodes);
  report.sees_cluster = watcher.IsFresh();
  if (snapshot->nodes.empty()) return;
  report.seen = snapshot->asked;
  report.engine_version = VersionOf(snapshot->nodes);
  report.attaches = link.attaches;
  for (const auto& [id, node] : snapshot->nodes) {
    report.nodes.push_back({id, node.name, node.csi_id, node.status == Node::Status::kReady,
                            node.controller, id == link.own_node_id});
  }
  for (const std::string& obstacle : reconciler.Obstacles("")) {
    report.notices.push_back({"repair", obstacle, "the shim keeps trying"});
  }

  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < report.volumes.size(); ++i) positions[report.volumes[i].volume.id] = i;
  for (const auto& [id, state] : snapshot->volumes) {
    const auto [position, is_new] = positions.try_emplace(id, report.volumes.size());
    if (is_new) report.volumes.emplace_back().volume.id = id;
    core::VolumeReport& one = report.volumes[position->second];
    const size_t known_outlook = one.outlook.size();
    for (const Volume& volume : state.registrations) {
      if (one.engine_id.empty() || !volume.claims.empty()) {
        one.engine_name = volume.name.id;
        one.engine_id = volume.name.ToString();
      }
      AddClaims(volume, state, members, one);
      const Verdict verdict = Judge(volume, state.attachments, members, link.attaches);
      if (verdict.kind == Verdict::Kind::kFine) continue;
      one.outlook.push_back(verdict.notice);
      one.stuck |= verdict.kind == Verdict::Kind::kKept || HasLongEnded(volume, members.now);
    }
    AddAttachments(state, members, one);
    if (one.outlook.size() == known_outlook) continue;
    for (const std::string& obstacle : reconciler.Obstacles(id)) {
      one.outlook.push_back({"repair", obstacle});
    }
    if (!reconciler.IsActing() && !reconciler.acting_node().empty()) {
      const std::string host = members.NameOf(reconciler.acting_node(), "");
      one.outlook.push_back({"acting", "another shim makes this plugin's repairs", "", host});
    }
    one.stuck &= one.users.empty();
  }
}

void DescribeMounts(core::Report& report) {
  for (core::VolumeReport& one : report.volumes) {
    if (!one.engine_name.empty()) continue;
    for (const core::Step& step : one.volume.steps) {
      const std::vector<std::string> parts = absl::StrSplit(step.place, '/');
      if (step.level == core::Level::kAttached || parts.size() < 4) continue;
      one.engine_name = parts[parts.size() - 2];
      if (parts[parts.size() - 4] != "per-alloc") continue;
      one.users.push_back({Mention({.id = parts[parts.size() - 3]}), "", "", step.since});
    }
  }
}

}  // namespace shim::nomad
