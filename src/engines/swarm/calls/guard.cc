#include "engines/swarm/calls/guard.h"

#include "lib/base/text.h"

namespace shim::swarm {
namespace {

using core::Answer;
using core::Request;

constexpr absl::Duration kGuardPatience = absl::Seconds(2);

template <typename T>
async::Task<absl::StatusOr<T>> AnswerWithin(absl::Duration limit, Api::Reply<T> reply) {
  auto answer = co_await reply.Within(limit);
  if (!answer) co_return absl::DeadlineExceededError("no answer within 2s");
  co_return *std::move(answer);
}

async::Task<std::optional<Answer>> RefuseIfUsed(const Guard& guard, const Request& unpublish,
                                                std::string outcome) {
  const absl::Status unused = co_await guard.CheckUnused(VolumeAt(unpublish.target_path));
  const core::Reason why("guard", outcome + ": " + base::Why(unused));
  if (unused.ok() || !guard.tracer.Permits(guard.mode, unpublish.volume_id, why))
    co_return std::nullopt;
  // After some hours Swarm's pause between its retries overflows, and is then zero.
  const absl::Time last = guard.history.Of(unpublish.volume_id).last_error_time;
  if (guard.executor.Now() - last < absl::Milliseconds(50)) co_await async::Sleep(absl::Seconds(1));
  const Answer refusal = guard.tracer.Refused(unpublish, core::Code::kFailedPrecondition, why);
  guard.history.NoteError(unpublish, refusal);
  co_return refusal;
}

}  // namespace

async::Task<absl::Status> Guard::CheckUnused(std::string volume_id) const {
  const absl::Time deadline = executor.Now() + kGuardPatience;
  const auto containers = co_await AnswerWithin(kGuardPatience, api->Containers(""));
  if (!containers.ok()) {
    co_return absl::FailedPreconditionError(
        "Docker does not say whether a container is using it: " + base::Why(containers.status()));
  }
  for (const Container& container : *containers) {
    if (!container.Uses(volume_id)) continue;
    // One that was never started, or failed to, stays in the list for as long as its task does.
    absl::StatusOr<bool> runs = true;
    if (!container.started)
      runs = co_await AnswerWithin(deadline - executor.Now(), api->Runs(container.id));
    if (runs.ok() && !*runs) continue;
    co_return absl::FailedPreconditionError(
        "the container " + container.name +
        (runs.ok() ? " is using it" : " may be starting with it: " + base::Why(runs.status())));
  }
  co_return co_await named->CheckUnused(volume_id, *containers);
}

async::Task<std::optional<Answer>> Guard::BeforeUnpublish(const Request& unpublish) const {
  if (mode == core::Mode::kOff) co_return std::nullopt;
  co_return co_await RefuseIfUsed(*this, unpublish, "not unpublished");
}

async::Task<std::optional<Answer>> Guard::AfterUnpublish(const Request& unpublish) const {
  if (mode != core::Mode::kOn) co_return std::nullopt;
  // If the plugin has left the folder, a container that starts now would write to the root disk.
  (co_await host.RemoveFolder(unpublish.target_path)).IgnoreError();
  co_return co_await RefuseIfUsed(*this, unpublish, "unpublished, but kept on this node");
}

}  // namespace shim::swarm
