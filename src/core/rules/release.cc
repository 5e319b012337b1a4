#include "core/rules/release.h"

namespace shim::core {
namespace {

constexpr int kTries = 3;

std::string InWords(const Request& request) {
  if (request.method == Method::kDetach) return "detach from node " + request.node_id;
  return (request.method == Method::kUnstage ? "unstage " : "unpublish ") + PlaceOf(request);
}

absl::Status InUseAt(const std::string& path) {
  return absl::FailedPreconditionError("it is published at " + path +
                                       ", and the engine has not let go of that");
}

absl::StatusOr<std::vector<Request>> Plan(const ReleaseRule& rule, const MountTable* table,
                                          const std::string& id, const ReleasePlan& plan) {
  const Ledger& ledger = rule.ledger;
  std::vector<Request> calls;
  if (plan.stages) {
    for (const Step& step : ledger.Steps(id, Level::kPublished)) {
      const bool vanished = step.uncertain() && table != nullptr && !IsMounted(*table, step.place);
      if (!plan.publishes && !vanished) return InUseAt(step.place);
      calls.push_back(UnpublishRequest(id, step.place));
    }
    for (const Step& step : ledger.Steps(id, Level::kStaged)) {
      if (step.undone()) continue;
      if (table == nullptr && !plan.publishes) {
        return absl::FailedPreconditionError(
            "it is staged, and the plugin's mount table cannot be seen, so it may be in use");
      }
      if (calls.empty()) {
        if (const auto publish = rule.stages.FindPublish(table, id, step.place))
          return InUseAt(*publish);
      }
      calls.push_back(UnstageRequest(id, step.place));
    }
  }
  for (const std::string& node : plan.nodes) calls.push_back(DetachRequest(id, node));
  return calls;
}

async::Task<absl::Status> UndoSteps(const ReleaseRule& rule, const ReleaseRequest& release,
                                    const ReleasePlan& plan, absl::Time asked,
                                    std::vector<std::string>& done) {
  const std::string& id = release.volume_id;
  Operation operation(rule.operations, DetachRequest(id, ""), Origin::kShim);
  co_await operation.Wait();
  std::shared_ptr<const MountTable> table = co_await rule.host.Mounts();
  const absl::StatusOr<std::vector<Request>> calls = Plan(rule, table.get(), id, plan);
  if (!calls.ok()) co_return calls.status();
  for (const Request& request : *calls) {
    if (!rule.history.QuietSince(id, PlaceOf(request), asked))
      co_return absl::AbortedError("the engine is at work on it; try again");
  }

  for (const Request& request : *calls) {
    SendOptions options = {.why = Reason("operator", "the operator ran release"),
                           .release = &release};
    if (request.method == Method::kUnpublish) {
      options.wanted = [&rule, asked] { return rule.ledger.Now() - asked <= kEvidenceLife; };
    } else if (request.method == Method::kUnstage && !release.dry_run) {
      table = co_await rule.host.Mounts();
      if (const auto publish = rule.stages.FindPublish(table.get(), id, request.staging_path))
        co_return InUseAt(*publish);
    }
    Answer answer;
    if (!release.dry_run) answer = co_await rule.caller.SendWith(operation, request, options);
    if (!answer.ok())
      co_return absl::UnavailableError("cannot " + InWords(request) + ": " + Describe(answer));
    done.push_back(InWords(request));
  }
  co_return absl::OkStatus();
}

}  // namespace

async::Task<ReleaseResult> ReleaseRule::Release(ReleaseRequest release) const {
  ReleaseResult result;
  co_await ledger.Read();
  absl::StatusOr<ReleasePlan> plan;
  // An engine that retries a failing call often overtakes a plan.
  for (int tries = 0; tries == 0 || (tries < kTries && absl::IsAborted(result.status)); ++tries) {
    const absl::Time asked = ledger.Now();
    plan = co_await engine->PlanRelease(release);
    result.status = plan.status();
    if (result.status.ok())
      result.status = co_await UndoSteps(*this, release, *plan, asked, result.steps);
  }
  if (result.status.ok() && !release.dry_run) result.status = co_await engine->Released(release);
  if (result.status.ok())
    result.steps.insert(result.steps.end(), plan->steps.begin(), plan->steps.end());
  co_return result;
}

}  // namespace shim::core
