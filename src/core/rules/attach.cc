#include "core/rules/attach.h"

#include "base/text.h"
#include "core/engine.h"
#include "core/rules/stage.h"

namespace shim::core {
namespace {

bool IsStaged(const Ledger& ledger, const std::string& volume_id) {
  const Volume* volume = ledger.Find(volume_id);
  return volume != nullptr && StateOf(*volume) >= State::kStaged;
}

}  // namespace

async::Task<Answer> Detach(Steward& steward, Operation& operation, Request request) {
  co_await PayUnstages(steward, operation, request.volume_id, Patience::kNone);
  if (OwesUnstage(steward, request.volume_id, Patience::kNone)) {
    const absl::StatusOr<std::string> here = co_await steward.world.plugin.NodeId();
    if (here.ok() && *here == request.node_id && IsStaged(steward.ledger, request.volume_id)) {
      const Why why("owed-unstage",
                    "not detached before the unstage that it is owed here succeeds");
      co_return steward.Say(request, Refusal(Code::kUnavailable, "csi-shim: " + why.reason), why);
    }
  }

  // Without an engine to vouch for a second detach later, a lost attach has to be settled now.
  const Step* step = steward.ledger.Find(request.volume_id, State::kAttached, request.node_id);
  const std::shared_ptr<const Request> lost = steward.RecentIn(operation.line()).lost_attach;
  if (step != nullptr && step->may_land_until > steward.Now() && !step->undone && lost &&
      lost->node_id == request.node_id && !steward.engine->traits().vouches) {
    co_await steward.Send(
        operation, *lost,
        Why("settle", "repeating a lost attach, so that it cannot land after the detach"));
  }
  co_return co_await steward.Send(operation, request);
}

async::Task<Answer> DetachUnused(Steward& steward, std::string volume_id, std::string node_id,
                                 absl::Time asked, Why why) {
  why.still_holds = [&steward, volume_id, node_id, asked] {
    return !steward.finishing && steward.Now() - asked <= kEvidenceLife &&
           steward.QuietSince(volume_id, node_id, asked);
  };
  Operation operation(steward, DetachRequest(volume_id, node_id), Origin::kShim);
  co_await operation.Wait();
  co_return co_await steward.Send(operation, operation.request, why);
}

async::Task<> RepeatDetaches(Steward& steward, std::string volume_id) {
  const std::vector<Step> steps = steward.ledger.Steps(volume_id, State::kAttached);
  for (const Step& step : steps) {
    if (!step.undone) continue;
    const Why why("settle", "detaching from node " + step.place +
                                " again, because a call's outcome was lost");
    if (!steward.May(steward.policy.repairs.detach, volume_id, why)) continue;
    const absl::Time asked = steward.Now();
    const absl::Status unused = co_await steward.engine->Unattached(volume_id, step.place);
    if (unused.ok()) {
      co_await DetachUnused(steward, volume_id, step.place, asked, why);
    } else {
      steward.Keep(volume_id, Why("settle", "the detach from node " + step.place +
                                                " cannot be repeated: " + base::Why(unused)));
    }
  }
}

}  // namespace shim::core
