#include "engines/nomad/explain/report.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "core/failover/history.h"
#include "core/model/report.h"
#include "engines/nomad/explain/advice.h"
#include "engines/nomad/replace/replace.h"
#include "lib/base/text.h"

namespace shim::nomad {
namespace {

using Phase = core::Claim::Phase;

constexpr absl::Duration kStuckAfterEnding = absl::Minutes(1);

Phase PhaseOf(const Allocation& claim) {
  if (claim.ended) return Phase::kUnmounting;
  return claim.state == "pending" ? Phase::kAttaching : Phase::kInUse;
}

bool HasLongEnded(const Volume& volume, absl::Time now) {
  return std::ranges::any_of(volume.claims, [&](const Allocation& claim) {
    return claim.ended && (!claim.since || now - *claim.since > kStuckAfterEnding);
  });
}

void AddClaims(const Volume& volume, const VolumeState& state, const Membership& members,
               const core::Stamps& stamps, core::VolumeReport& report) {
  for (const Allocation& claim : volume.claims) {
    const bool only_place = claim.node_id.empty() && state.attachments.size() == 1;
    const std::string& node = only_place ? state.attachments.front().node_id : claim.node_id;
    report.claims.push_back({node, PhaseOf(claim)});
    if (!claim.ended) {
      report.users.push_back(
          {Mention(claim), members.NameOf(node, ""), claim.told_to_stop ? "stopping" : claim.state,
           stamps.Convert(claim.since), "to free it, stop its job: " + StopJob(claim.job)});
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
    const Presence presence = members.Of(attachment.node_id, attachment.node);
    // AddOutages tells of a listed node that is away.
    if (IsClaimed(state, attachment, members.nodes) ||
        (presence == Presence::kAway && members.nodes.contains(attachment.node_id))) {
      continue;
    }
    const std::string name = members.NameOf(attachment.node_id, attachment.node);
    core::Notice notice = {"stale-attachment",
                           "it is attached to node " + name + " without a claim"};
    if (presence == Presence::kAway) {
      notice.text += ", and stays so while that node is not ready";
      notice.remedy = DeclareGone(members, state.id, attachment.node_id, attachment.node);
      report.stuck = true;
    } else {
      notice.text += "; the shim detaches it once it is sure that nothing there uses it";
    }
    report.outlook.push_back(std::move(notice));
  }
}

void AddOutages(const VolumeState& state, const Outages& outages, core::VolumeReport& report) {
  for (const Node* node : outages.AwayNodesOf(state)) {
    const core::Prospect prospect = outages.ProspectOf(state, *node);
    const core::Failover* stored = Outages::StoredFor(state, *node);
    report.outlook.push_back(prospect.notice);
    report.stuck |= !prospect.proof || (stored != nullptr && !stored->error.empty());
    // Nomad may have ended the claim, but the volume is still there.
    if (std::ranges::count(report.claims, node->id, &core::Claim::node) == 0)
      report.claims.push_back({node->id, Phase::kUnmounting});
  }
}

void AddFailovers(const Link& link, const ClusterView& view, core::Report& report) {
  std::vector<core::ExclusiveVolume> volumes;
  std::vector<core::Failover> failovers;
  for (const auto& [id, state] : view.volumes) {
    failovers.insert(failovers.end(), state.failovers.begin(), state.failovers.end());
    for (const Volume& volume : state.registrations) {
      if (volume.one_writer && link.policy.hold_down_node_detach)
        volumes.push_back({volume.name.id, volume.single_node});
    }
  }
  core::DescribeReadiness(link.policy, link.attaches, volumes, report);
  core::DescribeFailovers(failovers, link.ledger.WallClock(), report);
}

// Whether there is any. Such a mount is what holds the claim and the attachment.
bool AddLeftMounts(const VolumeState& state, const Membership& members,
                   core::VolumeReport& report) {
  const size_t before = report.outlook.size();
  for (const Mount& mount : state.mounts) {
    const std::optional<core::Notice> left = LeftMounted(members, state, mount);
    if (!left) continue;
    report.outlook.push_back(*left);
    report.stuck |= !left->remedy.empty() && (!mount.revoked || !mount.error.empty());
    if (mount.error.empty()) continue;
    report.last_error = mount.error;
    report.last_error_time = mount.seen;
  }
  return report.outlook.size() > before;
}

core::Remark OnDownNodes(const Link& link) {
  if (link.policy.hold_down_node_detach) {
    return {{"down-node",
             "down-node-detach is \"hold\": a volume stays on a node that is down, and its job "
             "waits, until that node is back, fenced or gone"}};
  }
  return {{"down-node",
           "down-node-detach is \"pass\": Nomad moves a volume from a node that is down, even if "
           "that node is only cut off and still writes",
           "set it to \"hold\", unless the storage shuts such a node out"},
          /*warning=*/true};
}

// Every controller's shim sees this, whichever one let it happen.
void AddSecondWriters(const VolumeState& state, const Membership& members, core::Report& report) {
  const auto volume = std::ranges::find(state.registrations, true, &Volume::one_writer);
  const auto writer_on = [&](Presence presence) {
    return std::ranges::find_if(state.mounts, [&](const Mount& mount) {
      return !mount.read_only && !mount.fenced && members.Of(mount) == presence;
    });
  };
  const auto old = writer_on(Presence::kAway);
  const auto next = writer_on(Presence::kUp);
  if (volume == state.registrations.end() || old == state.mounts.end() ||
      next == state.mounts.end()) {
    return;
  }
  const std::string name = members.NameOf(*old);
  report.notices.push_back(
      {.topic = "forced",
       .text = absl::StrCat("the volume ", volume->name.id, " may have two writers: node ",
                            members.NameOf(*next), " has it, and node ", name,
                            ", which is not ready, has not unmounted it"),
       .remedy = "switch " + name + " off, check the volume's data, and run: csi-shim release " +
                 base::Quoted(state.id) + " --node-gone " + base::Quoted(name),
       .problem = true});
}

void AddSharedIds(const Link& link, const Nodes& nodes, core::Report& report) {
  std::map<std::string, std::vector<std::string>> names;  // By CSI ID.
  for (const auto& [id, node] : nodes) {
    if (node.status == Node::Status::kReady && node.node_plugin)
      names[node.csi_id].push_back(node.name);
  }
  for (const auto& [csi_id, sharing] : names) {
    if (sharing.size() < 2) continue;
    report.notices.push_back(
        {.topic = "node-id",
         .text = absl::StrCat("the nodes ", absl::StrJoin(sharing, ", "), " all have the CSI ID ",
                              csi_id, ", so the plugin cannot tell them apart"),
         .remedy = "in the plugin's job, use ${node.unique.name} as the node's ID",
         .problem = link.attaches});
  }
}

// Where only a new registration ends a dead node's claim, that needs what Nomad does not show.
void AddMissingSecrets(const Link& link, const ClusterView& view, core::Report& report) {
  if (!link.attaches || ReleasesGoneClaims(view.nodes)) return;
  for (const auto& [id, state] : view.volumes) {
    std::vector<std::string> nodes;
    nodes.reserve(state.attachments.size());
    for (const Attachment& attachment : state.attachments) nodes.push_back(attachment.node);
    for (const Volume& volume : state.registrations) {
      if (volume.claims.empty() || nodes.empty()) continue;
      const absl::Status at_hand = link.api.CheckAtHand(WithheldOf(volume, state, nodes));
      if (at_hand.ok()) continue;
      report.remarks.push_back({{"secrets",
                                 "if the node that has the volume " + volume.name.ToString() +
                                     " dies, this controller cannot free it",
                                 base::Why(at_hand)},
                                /*warning=*/true});
    }
  }
}

}  // namespace

void DescribeCluster(const Link& link, const Watcher& watcher, const Reconciler& reconciler,
                     const Outages& outages, core::Report& report) {
  const std::shared_ptr<const ClusterView> view = watcher.view();
  const Membership members = watcher.MembershipOf(view->nodes);
  report.sees_cluster = watcher.IsFresh();
  report.remarks.push_back(OnDownNodes(link));
  if (view->nodes.empty()) return;
  AddMissingSecrets(link, *view, report);
  AddSharedIds(link, view->nodes, report);
  report.seen = view->asked;
  report.engine_version = VersionOf(view->nodes);
  report.attaches = link.attaches;
  for (const auto& [id, node] : view->nodes) {
    report.nodes.push_back({id, node.name, node.csi_id, node.status == Node::Status::kReady,
                            node.controller, id == link.own_node_id});
  }
  AddFailovers(link, *view, report);
  for (const std::string& obstacle : reconciler.Obstacles("")) {
    report.notices.push_back({"repair", obstacle, "the shim keeps trying"});
  }

  std::map<std::string, size_t> positions;
  for (size_t i = 0; i < report.volumes.size(); ++i) positions[report.volumes[i].volume.id] = i;
  for (const auto& [id, state] : view->volumes) {
    // A volume that was deleted keeps the record of its failover.
    if (state.registrations.empty() && state.attachments.empty() && state.mounts.empty()) continue;
    AddSecondWriters(state, members, report);
    const auto [position, is_new] = positions.try_emplace(id, report.volumes.size());
    if (is_new) report.volumes.emplace_back().volume.id = id;
    core::VolumeReport& one = report.volumes[position->second];
    const size_t known_outlook = one.outlook.size();
    const bool mounted = AddLeftMounts(state, members, one);
    for (const Volume& volume : state.registrations) {
      if (one.engine_id.empty() || !volume.claims.empty()) {
        one.engine_name = volume.name.id;
        one.engine_id = volume.name.ToString();
      }
      one.other_ids.push_back(volume.name.ToString());
      AddClaims(volume, state, members, core::Stamps(link.ledger), one);
      const Verdict verdict = Judge(volume, state.attachments, members, link.attaches);
      if (verdict.kind == Verdict::Kind::kFine || !outages.AwayNodesOf(state).empty() ||
          (mounted && verdict.kind == Verdict::Kind::kLeaked))
        continue;
      one.outlook.push_back(verdict.notice);
      one.stuck |=
          verdict.kind == Verdict::Kind::kKept || HasLongEnded(volume, link.ledger.WallClock());
    }
    std::erase(one.other_ids, one.engine_id);
    AddOutages(state, outages, one);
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
    for (core::SickMount& sick : one.sick_mounts) {
      const std::optional<TargetPath> target = ParseTargetPath(sick.path);
      if (!target) continue;
      // A restart in place would keep the old mount.
      sick.remedy = "replace its allocation: nomad alloc stop -namespace '*' " +
                    base::Quoted(target->allocation);
    }
    if (!one.engine_name.empty()) continue;
    for (const core::Step& step : one.volume.steps) {
      const std::vector<std::string> parts = absl::StrSplit(step.place, '/');
      if (step.level == core::Level::kAttached || parts.size() < 4) continue;
      one.engine_name = parts[parts.size() - 2];
      if (const std::optional<TargetPath> target = ParseTargetPath(step.place)) {
        one.users.push_back({Mention({.id = target->allocation}), "", "", step.since,
                             "to free it, stop its job with nomad job stop"});
      }
    }
  }
}

}  // namespace shim::nomad
