#include "core/reconcile/repair_scheduler.h"

#include "core/calls/history.h"

namespace shim::core {

Repair Change(async::Task<absl::Status> change) {
  const absl::Status status = co_await change;
  if (!status.ok()) co_return status;
  co_return Outcome::kChanged;
}

Repair Change(const async::Future<absl::Status>& change) {
  return Change(change.operator co_await());
}

void RepairScheduler::BeginPass(absl::Time seen) {
  ++pass_;
  seen_ = seen;
  next_due_ = absl::InfiniteFuture();
}

void RepairScheduler::EndPass() {
  std::erase_if(findings_, [this](const auto& entry) { return entry.second.pass < pass_; });
  // A pause outlasts a short absence of its cause, or a cause that comes and goes would have none.
  std::erase_if(repairs_, [this](const auto& entry) {
    const Attempts& repair = entry.second;
    const absl::Time kept =
        std::min(repair.not_before, repair.last_wanted + 2 * pacing_.longest_pause);
    return !repair.running && repair.last_wanted < seen_ && kept < seen_;
  });
}

bool RepairScheduler::Lasted(const std::string& key, absl::Duration duration) {
  Finding& finding = findings_.try_emplace(key, Finding{seen_}).first->second;
  finding.pass = pass_;
  if (seen_ - finding.first >= duration) return true;
  next_due_ = std::min(next_due_, finding.first + duration);
  return false;
}

bool RepairScheduler::IsDue(const std::string& key) {
  Attempts& repair = repairs_[key];
  repair.last_wanted = seen_;
  if (repair.running) return false;
  if (seen_ < repair.not_before) next_due_ = std::min(next_due_, repair.not_before);
  return seen_ >= repair.not_before;
}

void RepairScheduler::Start(const std::string& key, Repair repair,
                            std::function<void(const absl::StatusOr<Outcome>&)> on_end) {
  repairs_[key].running = true;
  executor_.Spawn(Run(key, std::move(repair), std::move(on_end)));
}

async::Task<> RepairScheduler::Run(std::string key, Repair repair,
                                   std::function<void(const absl::StatusOr<Outcome>&)> on_end) {
  const absl::StatusOr<Outcome> outcome = co_await repair;
  Attempts& attempts = repairs_[key];
  const bool changed = outcome.ok() && *outcome == Outcome::kChanged;
  attempts.pause = Doubled(attempts.pause, pacing_.first_pause,
                           changed ? pacing_.longest_after_change : pacing_.longest_pause);
  if (absl::IsFailedPrecondition(outcome.status()))
    attempts.pause = pacing_.while_waiting.value_or(attempts.pause);
  attempts.not_before = executor_.Now() + attempts.pause;
  attempts.error = outcome.status();
  attempts.running = false;
  on_end(outcome);
  ended_.Notify();
}

absl::Status RepairScheduler::ErrorOf(const std::string& key) const {
  const auto repair = repairs_.find(key);
  return repair == repairs_.end() ? absl::OkStatus() : repair->second.error;
}

bool RepairScheduler::IsBusy(const std::string& prefix) const {
  for (auto at = repairs_.lower_bound(prefix);
       at != repairs_.end() && at->first.starts_with(prefix); ++at) {
    if (at->second.running || seen_ < at->second.not_before) return true;
  }
  return false;
}

async::Task<> RepairScheduler::AwaitIdle(absl::Duration limit) {
  const absl::Time end = executor_.Now() + limit;
  const auto runs = [](const auto& entry) { return entry.second.running; };
  while (executor_.Now() < end && std::ranges::any_of(repairs_, runs))
    co_await ended_.Wait(end - executor_.Now());
}

}  // namespace shim::core
