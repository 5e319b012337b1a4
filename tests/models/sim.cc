#include "models/sim.h"

#include <absl/strings/str_format.h>

#include <algorithm>

namespace shim::sim {

void Sim::Run(absl::Duration duration) {
  const absl::Time end = now_ + duration;
  const auto sooner = [](auto* a, auto* b) { return a->NextTimer() < b->NextTimer(); };
  while (failure_.empty()) {
    async::Executor* next = *std::min_element(executors_.begin(), executors_.end(), sooner);
    const absl::Time due = next->NextTimer();
    if (due > now_) {
      // Every clock moves before anything runs, as the models call into the shims.
      now_ = std::min(due, end);
      for (async::Executor* executor : executors_) executor->Advance(now_);
      if (due > end) return;
    }
    ++steps_;
    next->Run(now_);
  }
}

void Sim::Tell(const std::string& line) {
  if (telling) story_.push_back({now_, line});
}

void Sim::TellEnd(const std::string& line, const std::string& end) {
  if (!story_.empty() && story_.back().text == line + " ..." &&
      now_ - story_.back().time < absl::Milliseconds(100)) {
    story_.back().text = line + end;
  } else {
    Tell(line + end);
  }
}

std::string Sim::TakeStory() {
  std::string text;
  for (size_t at = 0, next = 0; at < story_.size(); at = next) {
    while (next < story_.size() && story_[next].text == story_[at].text) ++next;
    absl::StrAppendFormat(&text, "%6.1f  %s%s\n", absl::ToDoubleSeconds(story_[at].time - start_),
                          story_[at].text,
                          next - at > 1 ? absl::StrFormat("  [%d times]", next - at) : "");
  }
  story_.clear();
  return text;
}

void Sim::Fail(const std::string& why) {
  if (!failure_.empty()) return;
  Tell("FAILED: " + why);
  failure_ = why;
  telling = false;
}

}  // namespace shim::sim
