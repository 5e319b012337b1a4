#include "commands/inspect/wait.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include <chrono>
#include <iostream>

#include "lib/base/text.h"

namespace shim::inspect {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(250);
// So that a short time-out, or none, still gets one answer that can be trusted.
constexpr absl::Duration kFreshViewTimeout = absl::Seconds(10);

// Prints each line when it becomes true, and not on every poll.
class ProgressPrinter {
 public:
  explicit ProgressPrinter(const Terminal* progress) : progress_(progress) {}

  void Print(const api::Waited& waited, bool stale) {
    for (const std::string& warning : waited.warnings()) {
      if (!warned_.insert(warning).second) continue;
      Terminal(std::cerr, false).Line({"csi-shim: warning: ", warning});
    }
    if (progress_ == nullptr || stale) return;
    const std::set<std::string> before = std::exchange(printed_, {});
    const auto print = [&](const auto& list, const char* word, Tone tone) {
      for (const api::Awaited& one : list) {
        const std::string text = one.name() + ": " + one.reason();
        printed_.insert(text);
        if (!before.contains(text)) progress_->Line({{Padded(word, 9), tone}, text});
      }
    };
    print(waited.skipped(), "skipped", Tone::kFaint);
    print(waited.left(), "waiting", Tone::kWarning);
    print(waited.done(), "done", Tone::kGood);
    progress_->Flush();
  }

 private:
  const Terminal* progress_;
  std::set<std::string> warned_;
  std::set<std::string> printed_;
};

std::string TimedOut(const api::Waited& waited, absl::Duration timeout) {
  const auto print = [](std::string* text, const api::Awaited& one) {
    absl::StrAppend(text, one.name(), " (", one.reason(), ")");
  };
  return absl::StrCat("timed out after ", absl::FormatDuration(timeout), ", waiting for ",
                      absl::StrJoin(waited.left(), ", ", print));
}

}  // namespace

api::Waited Wait(const TakeStock& take_stock, const Goal& goal, absl::Duration timeout,
                 const Terminal* progress) {
  const auto start = std::chrono::steady_clock::now();
  GoalTracker tracker(goal);
  ProgressPrinter printer(progress);
  while (true) {
    const absl::StatusOr<std::vector<Plugin>> plugins = take_stock();
    api::Waited waited = plugins.ok() ? tracker.Update(*plugins) : api::Waited();
    if (!plugins.ok()) waited.set_error(admin::Utf8(base::Why(plugins.status())));
    printer.Print(waited, tracker.stale());
    if (!waited.error().empty() || waited.left().empty()) return waited;

    const absl::Duration spent = absl::FromChrono(std::chrono::steady_clock::now() - start);
    if (spent >= (tracker.stale() ? std::max(timeout, kFreshViewTimeout) : timeout)) {
      waited.set_error(TimedOut(waited, timeout));
      return waited;
    }
    absl::SleepFor(kPoll);
  }
}

}  // namespace shim::inspect
