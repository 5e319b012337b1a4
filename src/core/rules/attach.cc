#include "core/rules/attach.h"

#include "core/ports/plugin.h"

namespace shim::core {
namespace {

// The engine may never have heard of a stage that the shim takes for acknowledged, as after a crash
// just before the answer. It then sends no unstage.
async::Task<> UnstageBefore(const AttachRule& rule, Operation& operation, const Request& detach) {
  if (rule.ledger.Steps(detach.volume_id, Level::kStaged).empty()) co_return;
  const absl::StatusOr<std::string> here = co_await rule.plugin.NodeId();
  if (detach.node_id.empty() || (here.ok() && *here == detach.node_id))
    co_await rule.stages.AbandonIdleStages(detach.volume_id);
  co_await rule.stages.SendOwedUnstages(operation, detach.volume_id, Grace::kNone);
}

}  // namespace

async::Task<Answer> AttachRule::Detach(Operation& operation, Request request) const {
  co_await UnstageBefore(*this, operation, request);

  // Without evidence for a second detach later, a lost attach has to be settled now.
  const Step* step = ledger.Find(request.volume_id, Level::kAttached, request.node_id);
  const std::shared_ptr<const Request> lost = history.Of(request.volume_id).lost_attach;
  if (step != nullptr && step->may_land_until > ledger.Now() && !step->undone() && lost &&
      lost->node_id == request.node_id && !engine->HasEvidence()) {
    co_await caller.Send(
        operation, *lost,
        Reason("settle", "repeating a lost attach, so that it cannot land after the detach"));
  }
  co_return co_await caller.Send(operation, request);
}

async::Task<Answer> AttachRule::DetachUnused(std::string volume_id, std::string node_id,
                                             Reason why) const {
  Operation operation(operations, DetachRequest(volume_id, node_id), Origin::kShim);
  co_await operation.Wait();
  co_await UnstageBefore(*this, operation, operation.request);
  co_return co_await caller.Send(operation, operation.request, why);
}

async::Task<> AttachRule::RepeatDetaches(std::string volume_id) const {
  const std::vector<Step> steps = ledger.Steps(volume_id, Level::kAttached);
  for (const Step& step : steps) {
    const Reason why("settle", "detaching from node " + step.place +
                                   " again, because a call's outcome was lost");
    if (step.undone() && tracer.Permits(policy.repairs.detach, volume_id, why))
      co_await DetachUnused(volume_id, step.place, why);
  }
}

}  // namespace shim::core
