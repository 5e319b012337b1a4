#include "core/rules/release.h"

#include "core/engine.h"
#include "core/ledger/step_change.h"
#include "core/rules/attach.h"
#include "core/rules/stage.h"

namespace shim::core {
namespace {

std::string InWords(const Request& request) {
  if (request.method == Method::kDetach) return "detach from node " + request.node_id;
  return (request.method == Method::kUnstage ? "unstage " : "unpublish ") + PlaceOf(request);
}

absl::Status InUseAt(const std::string& path) {
  return absl::FailedPreconditionError("it is published at " + path +
                                       ", and the engine has not let go of that");
}

absl::StatusOr<std::vector<Request>> Plan(Ledger& ledger, const MountTable* table,
                                          const std::string& id, const Clearance& clearance) {
  std::vector<Request> plan;
  if (clearance.stages) {
    for (const Step& step : ledger.Steps(id, State::kPublished)) {
      const bool vanished = step.uncertain && table != nullptr && !IsMounted(*table, step.place);
      if (!clearance.publishes && !vanished) return InUseAt(step.place);
      plan.push_back(UnpublishRequest(id, step.place));
    }
    for (const Step& step : ledger.Steps(id, State::kStaged)) {
      if (step.undone) continue;
      if (table == nullptr && !clearance.publishes) {
        return absl::FailedPreconditionError(
            "it is staged, and the plugin's mount table cannot be seen, so it may be in use");
      }
      if (plan.empty()) {
        if (const auto publish = FindPublish(ledger, table, id, step.place))
          return InUseAt(*publish);
      }
      plan.push_back(UnstageRequest(id, step.place));
    }
  }
  for (const std::string& node : clearance.nodes) plan.push_back(DetachRequest(id, node));
  return plan;
}

async::Task<absl::Status> UndoSteps(Steward& steward, const ReleaseOrder& order,
                                    const Clearance& clearance, absl::Time asked,
                                    std::vector<std::string>& done) {
  const std::string& id = order.volume_id;
  Operation operation(steward, DetachRequest(id, ""), Origin::kShim);
  co_await operation.Wait();
  std::shared_ptr<const MountTable> table = co_await steward.world.host.Mounts();
  const absl::StatusOr<std::vector<Request>> plan =
      Plan(steward.ledger, table.get(), id, clearance);
  if (!plan.ok()) co_return plan.status();
  for (const Request& request : *plan) {
    if (steward.Now() - asked > kEvidenceLife || !steward.QuietSince(id, PlaceOf(request), asked)) {
      co_return absl::AbortedError("the engine is at work on it; try again");
    }
  }
  for (const Request& request : *plan) {
    if (!order.dry_run) {
      if (request.method == Method::kUnstage) {
        table = co_await steward.world.host.Mounts();
        const auto publish = FindPublish(steward.ledger, table.get(), id, request.staging_path);
        if (publish) co_return InUseAt(*publish);
      }
      const Answer answer =
          co_await steward.Send(operation, request, Why("operator", "the operator ran release"));
      if (!answer.ok()) {
        co_return absl::UnavailableError("cannot " + InWords(request) + ": " + Describe(answer));
      }
    }
    done.push_back(InWords(request));
  }
  co_return absl::OkStatus();
}

}  // namespace

async::Task<ReleaseResult> Release(Steward& steward, ReleaseOrder order) {
  ReleaseResult result;
  co_await steward.ledger.Read();
  const absl::Time asked = steward.Now();
  const absl::StatusOr<Clearance> clearance = co_await steward.engine->Clear(order);
  result.status = clearance.status();
  if (!result.status.ok()) co_return result;
  result.status = co_await UndoSteps(steward, order, *clearance, asked, result.steps);
  if (result.status.ok() && !order.dry_run)
    result.status = co_await steward.engine->Released(order);
  if (result.status.ok()) {
    result.steps.insert(result.steps.end(), clearance->steps.begin(), clearance->steps.end());
  }
  co_return result;
}

}  // namespace shim::core
