#pragma once

#include <unordered_map>

#include "core/model/records.h"
#include "core/model/request.h"
#include "core/model/waits.h"

namespace shim::core {

// What happened lately in one line. None of it needs to outlive the process.
struct Recent {
  struct Failure {
    absl::Time retry_at;
    absl::Duration pause;
    Code code = Code::kUnknown;
    FailingCall call;
  };

  absl::Time touched;
  std::map<std::string, absl::Time> last_call;  // When one ended, by node or path.
  std::map<std::pair<Method, std::string>, Failure> failures;
  std::string last_error;
  absl::Time last_error_time;
  absl::Duration stage_patience;  // Beyond the policy's, for a stage that nobody waits for.
  std::shared_ptr<const Request> lost_attach;
};

// The pause before the next try: `first`, then twice the last, up to `longest`.
inline absl::Duration Doubled(absl::Duration last, absl::Duration first, absl::Duration longest) {
  return last < first ? first : std::min(2 * last, longest);
}

}  // namespace shim::core
