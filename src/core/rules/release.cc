#include "core/rules/release.h"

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

absl::StatusOr<std::vector<Request>> Plan(const ReleaseRule& rule, const MountTable* table,
                                          const std::string& id, const Clearance& clearance) {
  const Ledger& ledger = rule.ledger;
  std::vector<Request> plan;
  if (clearance.stages) {
    for (const Step& step : ledger.Steps(id, Level::kPublished)) {
      const bool vanished = step.uncertain() && table != nullptr && !IsMounted(*table, step.place);
      if (!clearance.publishes && !vanished) return InUseAt(step.place);
      plan.push_back(UnpublishRequest(id, step.place));
    }
    for (const Step& step : ledger.Steps(id, Level::kStaged)) {
      if (step.undone()) continue;
      if (table == nullptr && !clearance.publishes) {
        return absl::FailedPreconditionError(
            "it is staged, and the plugin's mount table cannot be seen, so it may be in use");
      }
      if (plan.empty()) {
        if (const auto publish = rule.stages.FindPublish(table, id, step.place))
          return InUseAt(*publish);
      }
      plan.push_back(UnstageRequest(id, step.place));
    }
  }
  for (const std::string& node : clearance.nodes) plan.push_back(DetachRequest(id, node));
  return plan;
}

async::Task<absl::Status> UndoSteps(const ReleaseRule& rule, const ReleaseOrder& order,
                                    const Clearance& clearance, absl::Time asked,
                                    std::vector<std::string>& done) {
  const std::string& id = order.volume_id;
  Operation operation(rule.operations, DetachRequest(id, ""), Origin::kShim);
  co_await operation.Wait();
  std::shared_ptr<const MountTable> table = co_await rule.host.Mounts();
  const absl::StatusOr<std::vector<Request>> plan = Plan(rule, table.get(), id, clearance);
  if (!plan.ok()) co_return plan.status();
  for (const Request& request : *plan) {
    if (!rule.history.QuietSince(id, PlaceOf(request), asked))
      co_return absl::AbortedError("the engine is at work on it; try again");
  }

  for (const Request& request : *plan) {
    SendOptions options = {.why = Reason("operator", "the operator ran release"),
                           .release = &order};
    if (request.method == Method::kUnpublish) {
      options.wanted = [&rule, asked] { return rule.ledger.Now() - asked <= kEvidenceLife; };
    } else if (request.method == Method::kUnstage && !order.dry_run) {
      table = co_await rule.host.Mounts();
      if (const auto publish = rule.stages.FindPublish(table.get(), id, request.staging_path))
        co_return InUseAt(*publish);
    }
    Answer answer;
    if (!order.dry_run) answer = co_await rule.caller.SendWith(operation, request, options);
    if (!answer.ok())
      co_return absl::UnavailableError("cannot " + InWords(request) + ": " + Describe(answer));
    done.push_back(InWords(request));
  }
  co_return absl::OkStatus();
}

}  // namespace

async::Task<ReleaseResult> ReleaseRule::Release(ReleaseOrder order) const {
  ReleaseResult result;
  co_await ledger.Read();
  const absl::Time asked = ledger.Now();
  const absl::StatusOr<Clearance> clearance = co_await engine->Clear(order);
  result.status = clearance.status();
  if (result.status.ok())
    result.status = co_await UndoSteps(*this, order, *clearance, asked, result.steps);
  if (result.status.ok() && !order.dry_run) result.status = co_await engine->Released(order);
  if (result.status.ok())
    result.steps.insert(result.steps.end(), clearance->steps.begin(), clearance->steps.end());
  co_return result;
}

}  // namespace shim::core
