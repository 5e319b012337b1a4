#include "nomad/releasing.h"

#include "base/text.h"
#include "nomad/replacing.h"
#include "nomad/waking.h"

namespace shim::nomad {
namespace {

// Adds what has to be done about one registration's claims.
absl::Status PlanClaims(const Volume& volume, const Verdict& verdict, const Roll& roll,
                        core::Clearance& clearance) {
  for (const Allocation& claim : volume.claims) {
    if (claim.ended) continue;
    const std::string node = roll.NameOf(claim.node_id, "");
    const bool gone = roll.Of(claim.node_id, "") == Presence::kGone;
    if (gone && claim.told_to_stop) continue;
    return absl::FailedPreconditionError(
        Mention(claim) + " uses it on node " + node +
        (gone ? "; purge that node, so that Nomad gives the allocation up" : ""));
  }
  if (verdict.kind == Verdict::Kind::kKept) {
    return absl::FailedPreconditionError(verdict.notice.text + "; " + verdict.notice.remedy);
  }
  if (verdict.kind == Verdict::Kind::kLeaked) {
    clearance.steps.push_back("wake Nomad to release its claim on " + volume.name.ToString());
  } else if (verdict.kind == Verdict::Kind::kPinned) {
    clearance.steps.push_back("replace the registration " + volume.name.ToString());
  }
  return absl::OkStatus();
}

}  // namespace

flow::Task<absl::StatusOr<core::Clearance>> Clear(Link& link, Watcher& watcher,
                                                  core::ReleaseOrder order) {
  const auto survey = co_await SurveyOf(link, watcher, order.volume_id);
  if (!survey.ok()) co_return base::Within("Nomad cannot say who uses it", survey.status());
  const Standing& standing = survey->standing;
  const Roll roll = watcher.RollOf(survey->nodes, order.node_gone);

  core::Clearance clearance = {.stages = true};
  std::set<std::string> nodes;
  for (const Volume& volume : standing.registrations) {
    const Verdict verdict = Judge(volume, standing.attachments, roll, link.attaches);
    const absl::Status planned = PlanClaims(volume, verdict, roll, clearance);
    if (!planned.ok()) co_return planned;
    nodes.insert(verdict.gone_nodes.begin(), verdict.gone_nodes.end());
  }
  for (const Attachment& attachment : standing.attachments) nodes.insert(attachment.node);
  for (const core::Step& step : link.steward.book.Steps(order.volume_id, core::State::kAttached)) {
    if (core::IsHeld(step)) nodes.insert(step.place);
  }
  // An attachment that nobody noted is known only by the operator's word.
  if (nodes.empty() && link.attaches && !order.node_gone.empty()) {
    std::string csi_id = order.node_gone;
    for (const auto& [id, node] : survey->nodes) {
      if (roll.IsDeclaredGone(id, node.csi_id)) csi_id = node.csi_id;
    }
    if (!csi_id.empty()) nodes.insert(csi_id);
  }
  for (const std::string& node : nodes) {
    const absl::Status unused = co_await CheckUnused(link, roll, standing, node);
    if (!unused.ok()) co_return unused;
    clearance.nodes.push_back(node);
  }
  co_return clearance;
}

flow::Task<absl::Status> EndClaims(Link& link, Watcher& watcher, core::ReleaseOrder order) {
  const auto survey = co_await SurveyOf(link, watcher, order.volume_id);
  if (!survey.ok()) co_return survey.status();
  const Roll roll = watcher.RollOf(survey->nodes, order.node_gone);
  absl::Status status;
  for (const Volume& volume : survey->standing.registrations) {
    const Verdict verdict = Judge(volume, survey->standing.attachments, roll, link.attaches);
    if (verdict.kind == Verdict::Kind::kLeaked) {
      status = co_await Wake(link, watcher, order.volume_id);
    } else if (verdict.kind == Verdict::Kind::kPinned) {
      status = co_await Replace(link, watcher, order.volume_id, volume.name, order.node_gone);
    }
    if (!status.ok()) break;
  }
  co_return status;
}

}  // namespace shim::nomad
