#include "core/generic_engine.h"

#include "core/ports/plugin.h"

namespace shim::core {
namespace {

// A recorded stage is checked against the mount table. Without one, only a ledger that has seen
// every call since the attach, or the unstage, shows that nothing is mounted.
bool MayLackMounts(const Ledger& ledger, const std::string& volume_id, const Step& attach) {
  if (!ledger.IsKept()) return true;
  return attach.hearsay && !ledger.Find(volume_id)->unstaged &&
         std::ranges::all_of(ledger.Steps(volume_id, Level::kStaged), &Step::undone);
}

}  // namespace

async::Task<Answer> GenericEngine::Handle(Operation& operation, Request request) {
  switch (request.method) {
    case Method::kCreate:
      return core_.creates.Create(operation, std::move(request));
    case Method::kDelete:
      return Delete(operation, std::move(request));
    case Method::kDetach:
      return core_.attaches.Detach(operation, std::move(request));
    case Method::kUnstage:
      return core_.stages.Unstage(operation, std::move(request));
    case Method::kPublish:
      return core_.stages.Publish(operation, std::move(request));
    case Method::kUnpublish:
      return core_.stages.Unpublish(operation, std::move(request));
    default:
      return core_.caller.Send(operation, std::move(request));
  }
}

async::Task<Answer> GenericEngine::Delete(Operation& operation, Request request) {
  co_await core_.stages.SendOwedUnstages(operation, request.volume_id, Grace::kNone);
  co_return co_await core_.caller.Send(operation, request);
}

async::Task<absl::Status> GenericEngine::CheckDetach(const Operation& /*operation*/,
                                                     const Detach& detach) {
  if (detach.asker == Detach::Asker::kEngine) co_return absl::OkStatus();
  if (detach.asker == Detach::Asker::kOperator) {
    // The steps before this one may have taken long.
    const ReleaseRequest release = {detach.volume_id, detach.node_gone};
    const absl::StatusOr<ReleasePlan> plan = co_await PlanRelease(release);
    if (!plan.ok() || std::ranges::count(plan->nodes, detach.node_id) > 0) co_return plan.status();
    co_return absl::AbortedError("the engine is at work on it; try again");
  }
  const Step* step = core_.ledger.Find(detach.volume_id, Level::kAttached, detach.node_id);
  if (step != nullptr && step->undone()) co_return absl::OkStatus();
  co_return absl::FailedPreconditionError("the engine has not asked for a detach");
}

// The operator's word is needed only for a node that is not known to have unmounted it.
std::optional<std::string> GenericEngine::StillMountedOn(const Detach& detach) const {
  return detach.node_gone.empty() ? std::nullopt : std::optional(detach.node_gone);
}

async::Task<absl::StatusOr<std::string>> GenericEngine::OtherNameOf(std::string volume_id,
                                                                    std::string name) {
  const Volume* volume = core_.ledger.Find(volume_id);
  co_return volume == nullptr || volume->name == name ? "" : volume->name;
}

// With no engine to ask, only this node's mounts can be checked.
async::Task<absl::StatusOr<ReleasePlan>> GenericEngine::PlanRelease(ReleaseRequest release) {
  const absl::StatusOr<std::string> here = co_await core_.plugin.NodeId();
  if (!release.node_gone.empty() && release.node_gone != here.value_or(""))
    co_return ReleasePlan{.nodes = {release.node_gone}};
  ReleasePlan plan = {.stages = true};
  for (const Step& step : core_.ledger.Steps(release.volume_id, Level::kAttached)) {
    if (!step.undone() && step.place != here.value_or("")) {
      co_return absl::FailedPreconditionError(
          "it is attached to node " + step.place +
          ", and nothing here can tell whether it is used there; if that node is gone for good, "
          "add --node-gone " +
          step.place);
    }
    if (!step.undone() && release.node_gone.empty() &&
        MayLackMounts(core_.ledger, release.volume_id, step)) {
      co_return absl::FailedPreconditionError(
          "the ledger may have missed its mounts; once nothing on this node has it mounted, add "
          "--node-gone " +
          step.place);
    }
    plan.nodes.push_back(step.place);
  }
  co_return plan;
}

EngineFactory GenericFactory(std::vector<PathLayout> layouts) {
  return [layouts = std::move(layouts)](const Services& services) {
    return std::make_unique<GenericEngine>(services, Traits{.layouts = layouts});
  };
}

}  // namespace shim::core
