#include "commands/mover/orders.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <absl/time/clock.h>

#include "commands/mover/run.h"
#include "engines/swarm/api/specs.h"

namespace shim::mover {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(200);
// Longer than a change of leader takes.
constexpr absl::Duration kLongestUnclaimed = absl::Seconds(45);
constexpr absl::Duration kLongestFailing = absl::Seconds(30);

// The engine fails while its leader changes.
template <typename Edit>
absl::Status Insist(const Store& store, const pb::Order& order, const Edit& edit) {
  for (const absl::Time end = absl::Now() + kLongestFailing;; absl::SleepFor(kPoll)) {
    absl::Status status = Change(store, order, [&](std::optional<pb::Order>& stored) {
      edit(stored);
      return absl::OkStatus();
    });
    if (status.ok() || !MayPass(status) || absl::Now() > end) return status;
  }
}

pb::Order OrderFor(const std::string& driver, const pb::Request& request, const std::string& name) {
  pb::Order order;
  order.set_name(name);
  order.set_driver(driver);
  *order.mutable_request() = request;
  *order.mutable_due() = admin::StampOf(absl::Now());
  return order;
}

void Cancel(std::optional<pb::Order>& stored) {
  if (stored && stored->has_run()) {
    stored->set_cancelled(true);
  } else if (stored && stored->has_due()) {
    stored.reset();
  }
}

// Until it has ended, or is gone.
absl::StatusOr<std::optional<pb::Order>> Follow(const Store& store, const pb::Order& order,
                                                const disks::Patience& patience) {
  const absl::Time start = absl::Now();
  std::string said;
  std::string timed_out;
  for (bool cancelled = false;; absl::SleepFor(kPoll)) {
    absl::StatusOr<std::optional<pb::Order>> stored = Load(store, order);
    if (absl::IsPermissionDenied(stored.status())) return stored.status();
    if (stored.ok() && (!*stored || (!(*stored)->has_run() && !(*stored)->has_due()))) {
      if (*stored && !timed_out.empty() && !(*stored)->last().error().empty())
        (*stored)->mutable_last()->set_error(timed_out);
      return stored;
    }
    const std::string progress = stored.ok()
                                     ? (*stored)->run().progress()
                                     : "waiting for the engine: " + base::Why(stored.status());
    if (!progress.empty() && std::exchange(said, progress) != progress) patience.progress(progress);
    const bool late = absl::Now() >= patience.deadline;
    const bool unclaimed =
        stored.ok() && !(*stored)->has_run() && (late || absl::Now() - start > kLongestUnclaimed);
    if (!cancelled && (unclaimed || late || patience.interrupted())) {
      RETURN_IF_ERROR(Insist(store, order, Cancel));
      cancelled = true;
      if (unclaimed) {
        return absl::UnavailableError(
            absl::StrCat("no shim of ", order.driver(),
                         " has taken it up; Swarm's leader needs this version of "
                         "the shim, and Nomad's controllers also need backup.policy.hcl"));
      }
      if (late) timed_out = said.empty() ? "it has timed out" : "it has timed out, at: " + said;
      patience.progress("cleaning up; the shim goes on with that if you interrupt again");
    }
  }
}

}  // namespace

absl::StatusOr<pb::Outcome> CarryOutOnce(const Platform& platform, const std::string& driver,
                                         const pb::Request& request,
                                         const disks::Patience& patience) {
  // A backup that began earlier would lack what was written since.
  const std::string mark =
      request.target().empty()
          ? NewId()
          : swarm_api::Mark(absl::StrCat(request.source_node(), ":", request.source(), " ",
                                         request.repository(), " ", request.subject(), " ",
                                         request.target()));
  const pb::Order order = OrderFor(driver, request, request.kind() + "-" + mark);
  const Store& store = platform.store();
  // A write whose answer was lost is repeated, and its order may have ended by then.
  bool written = false;
  RETURN_IF_ERROR(Insist(store, order, [&](std::optional<pb::Order>& stored) {
    if (!stored || (!stored->has_run() && !written)) stored = order;
    written = true;
  }));
  ASSIGN_OR_RETURN(const std::optional<pb::Order> ended, Follow(store, order, patience));
  if (!ended) return absl::CancelledError("it was cancelled, or another command has its outcome");
  Erase(store, order).IgnoreError();
  return ended->last();
}

absl::StatusOr<pb::Order> Schedule(const Platform& platform, const std::string& driver,
                                   const pb::Request& request, absl::Duration every) {
  std::string name =
      absl::StrCat(request.kind(), "-", absl::StripSuffix(request.source(), "@default"));
  if (!request.repository().empty())
    name += "-" + swarm_api::Mark(request.repository()).substr(0, 4);
  pb::Order order = OrderFor(driver, request, name);
  order.set_every_seconds(absl::ToDoubleSeconds(every));
  *order.mutable_due() = admin::StampOf(absl::Now() + every);
  RETURN_IF_ERROR(Insist(platform.store(), order, [&](std::optional<pb::Order>& stored) {
    const pb::Order before = stored.value_or(order);
    stored = order;
    if (before.has_run()) *stored->mutable_run() = before.run();
  }));
  return order;
}

absl::Status EndOrder(const Platform& platform, const pb::Order& order,
                      const disks::Patience& patience) {
  RETURN_IF_ERROR(Insist(platform.store(), order, Cancel));
  RETURN_IF_ERROR(Follow(platform.store(), order, patience).status());
  return Erase(platform.store(), order);
}

}  // namespace shim::mover
