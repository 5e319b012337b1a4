#include "engines/nomad/state/retry.h"

namespace shim::nomad {
namespace {

using core::Answer;
using core::Code;

// Nomad gives a call two minutes.
constexpr absl::Duration kRetryWhileBusy = absl::Seconds(60);
constexpr absl::Duration kRetryWhileFailing = absl::Seconds(8);

}  // namespace

absl::Duration RetryTimeFor(Code code) {
  switch (code) {
    case Code::kUnavailable:
    case Code::kAborted:
    case Code::kDeadlineExceeded:
    case Code::kCancelled:
      return kRetryWhileBusy;
    // Plugins use these for a throttled cloud API as well as for what will never work.
    case Code::kInternal:
    case Code::kUnknown:
    case Code::kResourceExhausted:
      return kRetryWhileFailing;
    default:
      return absl::ZeroDuration();
  }
}

async::Task<Answer> RetryMount(const core::Services& services, core::Operation& operation,
                               core::Request request, Answer answer) {
  const absl::Time first_answer = services.executor.Now();
  const core::SendOptions options = {
      {"mount-retry", "this error would fail the allocation, and may pass"},
      [&operation] { return !operation.callers.empty(); }};
  while (!answer.ok() && !answer.from_shim && !operation.callers.empty() &&
         !services.operations.stopping &&
         services.executor.Now() - first_answer < RetryTimeFor(answer.code)) {
    answer = co_await services.caller.SendWith(operation, request, options);
  }
  co_return answer;
}

}  // namespace shim::nomad
