#pragma once

#include <unordered_map>

#include "core/ledger/ledger.h"
#include "core/model/request.h"
#include "core/model/waits.h"

namespace shim::core {

// The pause before the next try: `first`, then twice the last, up to `longest`.
inline absl::Duration Doubled(absl::Duration last, absl::Duration first, absl::Duration longest) {
  return last < first ? first : std::min(2 * last, longest);
}

// How the recent calls about each volume went. None of it needs to outlive the process.
class CallHistory {
 public:
  struct Failure {
    FailingCall call;
    Code code = Code::kUnknown;
    absl::Duration pause;  // From `call.last` until it may be sent again.
  };

  struct Entry {
    absl::Time touched;
    std::map<std::string, absl::Time> last_call;  // When one ended, by node or path.
    std::map<std::pair<Method, std::string>, Failure> failures;
    std::string last_error;
    absl::Time last_error_time;
    absl::Duration stage_grace;  // Beyond the policy's, for a stage that nobody waits for.
    std::shared_ptr<const Request> lost_attach;
  };

  explicit CallHistory(const Ledger& ledger) : ledger_(ledger) {}

  // An empty entry if nothing is known.
  const Entry& Of(const std::string& volume_id) const;
  const Failure* FailureOf(const Request& request) const;
  // Until when the call is held back, after its last failure.
  absl::Time PausedUntil(const Request& request) const;
  // No call about that node or path has ended since `time`, so evidence from then still stands.
  bool QuietSince(const std::string& volume_id, const std::string& place, absl::Time time) const;
  // The calls that failed when they were last sent, and that the engine should still be retrying.
  std::vector<FailingCall> Failures() const;

  Entry& Edit(const Request& request);
  void Record(const Request& request, const Answer& answer);
  // Only sets what `explain` gives as the volume's last error.
  void NoteError(const Request& request, const Answer& answer);
  void Expire();

 private:
  const Entry& At(const std::string& key) const;

  const Ledger& ledger_;
  std::unordered_map<std::string, Entry> entries_;  // By the key of a request's first queue.
};

}  // namespace shim::core
