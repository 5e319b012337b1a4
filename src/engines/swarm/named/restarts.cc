#include "engines/swarm/named/restarts.h"

#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kFirstPause = absl::Seconds(1);
constexpr absl::Duration kLongestPause = absl::Seconds(30);

}  // namespace

Restarts::Restarts(const core::Services& core, Api& api) : core_(core), api_(api) {
  core.executor.Spawn(AfterStart());
}

async::Task<> Restarts::AfterStart() {
  co_await core_.ledger.opened();
  for (const std::string& name : kNames.Keys(core_.ledger)) Failed(name);
}

void Restarts::Failed(const std::string& name) {
  if (failed_again_.insert_or_assign(name, true).second) core_.executor.Spawn(Retry(name));
}

async::Task<> Restarts::Retry(std::string name) {
  for (absl::Duration pause; failed_again_[name] && !core_.operations.stopping;) {
    pause = core::Doubled(pause, kFirstPause, kLongestPause);
    co_await async::Sleep(pause);
    failed_again_[name] = false;
    const bool done = co_await StartUsers(name);
    if (!done) failed_again_[name] = true;
  }
  failed_again_.erase(name);
}

// False if Docker has not answered. A start that fails for its mount comes back through Failed.
async::Task<bool> Restarts::StartUsers(std::string name) const {
  const absl::StatusOr<std::vector<Container>> users = co_await api_.UsersOf(name);
  if (!users.ok()) co_return false;
  bool done = true;
  for (const Container& user : *users) {
    if (user.started || !user.task_id.empty()) continue;
    const absl::StatusOr<bool> started = co_await api_.StartAgain(user.id, kStartedAgain);
    done = done && !absl::IsDeadlineExceeded(started.status());
    if (!started.value_or(true)) continue;
    core_.tracer.Repaired(
        "", {"wake", "starting the container " + user.name + ", which had not got " + name},
        started.status());
  }
  co_return done;
}

}  // namespace shim::swarm
