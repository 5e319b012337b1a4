#include "commands/mover/control.h"

namespace shim::mover {
namespace {

constexpr absl::Duration kShortestPause = absl::Milliseconds(200);
constexpr absl::Duration kLongestPause = absl::Seconds(5);
constexpr absl::Duration kLongestFailing = absl::Seconds(15);
// Each write wakes every manager's shim.
constexpr absl::Duration kShowEvery = absl::Seconds(2);

absl::Status Lost() { return absl::CancelledError("another shim carries it on"); }

}  // namespace

bool MayPass(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsUnknown(status) || absl::IsAborted(status) ||
         absl::IsDeadlineExceeded(status);
}

absl::StatusOr<std::string> Unless(const absl::StatusOr<bool>& done, const std::string& awaited) {
  RETURN_IF_ERROR(done.status());
  return *done ? "" : awaited;
}

absl::Status Control::CheckHeld(const std::optional<pb::Order>& stored) {
  lost_ = lost_ || !stored || stored->run().id() != order_.run().id() ||
          stored->run().runner() != order_.run().runner();
  if (lost_) return Lost();
  order_.set_cancelled(stored->cancelled());
  return absl::OkStatus();
}

absl::Status Control::Pause(absl::Duration time) {
  lost_ = lost_ || !site.Pause(time);
  return lost_ ? Lost() : absl::OkStatus();
}

// Without the store there is no telling who has the run, so it waits for that.
absl::Status Control::Refresh() {
  for (absl::Duration pause;; pause = absl::Seconds(1)) {
    RETURN_IF_ERROR(Pause(pause));
    const absl::StatusOr<std::optional<pb::Order>> stored = Load(platform.store(), order_);
    if (stored.ok()) return CheckHeld(*stored);
  }
}

absl::Status Control::TryEdit(const std::function<void(std::optional<pb::Order>&)>& edit) {
  return Change(platform.store(), order_, [&](std::optional<pb::Order>& stored) {
    RETURN_IF_ERROR(CheckHeld(stored));
    edit(stored);
    return absl::OkStatus();
  });
}

absl::Status Control::Edit(const std::function<void(std::optional<pb::Order>&)>& edit) {
  for (absl::Duration pause;; pause = std::min(2 * pause + kShortestPause, kLongestPause)) {
    RETURN_IF_ERROR(Pause(pause));
    if (TryEdit(edit).ok()) return absl::OkStatus();
  }
}

absl::Status Control::Save() {
  return Edit([this](std::optional<pb::Order>& stored) { *stored->mutable_run() = run(); });
}

void Control::Show(const std::string& progress) {
  if (run().progress() == admin::Utf8(progress) || site.Now() - shown_ < kShowEvery) return;
  shown_ = site.Now();
  run().set_progress(admin::Utf8(progress));
  TryEdit([this](std::optional<pb::Order>& stored) {
    stored->mutable_run()->set_progress(run().progress());
  }).IgnoreError();
}

absl::Status Control::Await(const Look& look, absl::Duration patience) {
  const absl::Time start = site.Now();
  absl::Duration failing;
  while (true) {
    RETURN_IF_ERROR(Refresh());
    if (order_.cancelled() && !insists) return absl::CancelledError("it was cancelled");
    const absl::Time asked = site.Now();
    const absl::StatusOr<std::string> awaited = look();
    if (lost_) return Lost();
    if (awaited.ok() && awaited->empty()) return absl::OkStatus();
    if (!awaited.ok() && !insists && (!MayPass(awaited.status()) || failing >= kLongestFailing))
      return awaited.status();
    const std::string text = awaited.value_or("trying again: " + base::Why(awaited.status()));
    if (site.Now() - start >= patience) return absl::DeadlineExceededError("timed out " + text);
    Show(text);
    RETURN_IF_ERROR(Pause(std::clamp((site.Now() - start) / 50, kShortestPause, kLongestPause)));
    failing = awaited.ok() ? absl::ZeroDuration() : failing + (site.Now() - asked);
  }
}

absl::Status Control::Do(const std::function<absl::Status()>& call) {
  return Await(
      [&]() -> absl::StatusOr<std::string> {
        RETURN_IF_ERROR(call());
        return "";
      },
      absl::InfiniteDuration());
}

}  // namespace shim::mover
