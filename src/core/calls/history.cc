#include "core/calls/history.h"

#include "core/calls/operation.h"

namespace shim::core {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(100);
constexpr absl::Duration kLongestPause = absl::Seconds(3);
constexpr absl::Duration kLastingFailure = absl::Seconds(3);
// The shim's own refusals are mostly waits, as for a grant, and those pass within seconds.
constexpr absl::Duration kLastingRefusal = absl::Seconds(30);
// An engine that began to try before this shim started pauses for longer than the shim expects.
constexpr absl::Duration kLateRetry = absl::Seconds(90);
constexpr absl::Duration kMemory = absl::Minutes(15);

// Nobody retries a call whose step has been undone since.
bool Supersedes(const Request& done, const FailingCall& failed) {
  if (done.method == Method::kDetach)
    return failed.method == Method::kAttach && failed.node_id == done.node_id;
  return done.method == Method::kUnpublish &&
         (failed.method == Method::kAttach || failed.method == Method::kStage ||
          failed.method == Method::kPublish);
}

}  // namespace

const CallHistory::Entry& CallHistory::At(const std::string& key) const {
  static const Entry none;
  const auto entry = entries_.find(key);
  return entry == entries_.end() ? none : entry->second;
}

const CallHistory::Entry& CallHistory::Of(const std::string& volume_id) const {
  return At(VolumeKey(volume_id));
}

const CallHistory::Failure* CallHistory::FailureOf(const Request& request) const {
  const auto& failures = At(QueueKeysOf(request, ledger_).front()).failures;
  const auto failure = failures.find({request.method, PlaceOf(request)});
  return failure == failures.end() ? nullptr : &failure->second;
}

absl::Time CallHistory::PausedUntil(const Request& request) const {
  const Failure* failure = FailureOf(request);
  return failure == nullptr ? absl::InfinitePast() : failure->call.last + failure->pause;
}

bool CallHistory::QuietSince(const std::string& volume_id, const std::string& place,
                             absl::Time time) const {
  const auto& calls = Of(volume_id).last_call;
  const auto call = calls.find(place);
  return call == calls.end() || call->second < time;
}

std::vector<FailingCall> CallHistory::Failures() const {
  std::vector<FailingCall> calls;
  for (const auto& [key, entry] : entries_) {
    for (const auto& [subject, failure] : entry.failures) {
      if (failure.call.IsRetried(ledger_.Now())) calls.push_back(failure.call);
    }
  }
  std::ranges::sort(calls, {}, &FailingCall::since);
  return calls;
}

CallHistory::Entry& CallHistory::Edit(const Request& request) {
  Entry& entry = entries_[QueueKeysOf(request, ledger_).front()];
  entry.touched = ledger_.Now();
  return entry;
}

void CallHistory::Record(const Request& request, const Answer& answer) {
  if (answer.ok() && (request.method == Method::kCreate || request.method == Method::kDelete)) {
    entries_.erase(QueueKeysOf(request, ledger_).front());
    return;
  }
  Entry& entry = Edit(request);
  const std::pair subject(request.method, PlaceOf(request));
  if (request.method == Method::kAttach) {
    entry.lost_attach = IsUncertain(answer.code) ? std::make_shared<Request>(request) : nullptr;
  }
  if (answer.ok()) {
    std::erase_if(entry.failures, [&](const auto& one) {
      return one.first == subject || Supersedes(request, one.second.call);
    });
    return;
  }
  NoteError(request, answer);
  const absl::Time now = ledger_.Now();
  const bool known = entry.failures.contains(subject);
  Failure& failure = entry.failures[subject];
  const bool again = known && failure.call.IsRetried(now - kLateRetry);
  const absl::Time since = again ? failure.call.since : now;
  failure = {{request.method, request.volume_id, request.name, request.node_id, entry.last_error,
              since, now, now - since >= (answer.from_shim ? kLastingRefusal : kLastingFailure)},
             answer.code,
             Doubled(failure.pause, kFirstPause, kLongestPause)};
}

void CallHistory::NoteError(const Request& request, const Answer& answer) {
  Entry& entry = Edit(request);
  entry.last_error = Name(request.method) + ": " + Describe(answer);
  entry.last_error_time = ledger_.Now();
}

void CallHistory::Expire() {
  const absl::Time now = ledger_.Now();
  std::erase_if(entries_, [&](const auto& entry) { return entry.second.touched < now - kMemory; });
  for (auto& [key, entry] : entries_) {
    std::erase_if(entry.last_call, [&](const auto& call) { return call.second < now - kMemory; });
    std::erase_if(entry.failures,
                  [&](const auto& one) { return !one.second.call.IsRetried(now - kLateRetry); });
  }
}

}  // namespace shim::core
