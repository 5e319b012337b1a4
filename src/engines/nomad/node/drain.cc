#include "engines/nomad/node/drain.h"

#include <algorithm>

namespace shim::nomad {
namespace {

constexpr absl::Duration kDrainPoll = absl::Milliseconds(100);
constexpr absl::Duration kNodeWait = absl::Minutes(1);
constexpr absl::Duration kNodePause = absl::Milliseconds(100);
constexpr absl::Duration kNodeRetry = absl::Seconds(5);
// From the order to stop until SIGTERM.
constexpr absl::Duration kNodeMemory = absl::Seconds(15);
// For the plugin to end, and for the detach that follows the last unstage.
constexpr absl::Duration kTimeToEnd = absl::Seconds(2);
constexpr absl::Duration kTimeForDetach = absl::Seconds(1);

// The mount table also shows what is older than the ledger.
async::Task<bool> IsAnythingMounted(const core::Ledger& ledger, core::Host& host) {
  for (const auto& [id, volume] : ledger.volumes()) {
    if (core::LevelOf(volume) >= core::Level::kStaged) co_return true;
  }
  const std::shared_ptr<const core::MountTable> table = co_await host.Mounts();
  co_return table&& std::any_of(table->begin(), table->end(), [](const core::Mount& mount) {
    return ParseTargetPath(mount.path).has_value();
  });
}

}  // namespace

async::Task<> Drain::Follow(OwnTask task) {
  task_ = task;
  Block block = {0, kNodeWait};
  while (link_.deployment.role != Deployment::Role::kController) {
    block.index = co_await ReadNode(block);
    const absl::Duration pause = block.index != 0 ? kNodePause : kNodeRetry;
    co_await async::Sleep(pause);
  }
}

async::Task<uint64_t> Drain::ReadNode(Block block) {
  const auto read = co_await link_.api.ReadNode(task_->node_id, link_.deployment.plugin, block);
  if (read.ok() && read->has_value()) {
    draining_ = (*read)->draining;
    known_until_ = absl::InfiniteFuture();
    co_return (*read)->modified;
  }
  known_until_ = std::min(known_until_, link_.Now() + kNodeMemory);
  co_return 0;
}

async::Task<> Drain::OutlastUsers() {
  if (link_.deployment.role == Deployment::Role::kController) co_return;
  const absl::Time told = link_.Now();
  bool mounted = co_await IsAnythingMounted(ledger_, host_);
  // Lets the news of a drain catch up with the signal.
  if (mounted) co_await async::Sleep(3 * kNodePause);
  // The drain may have begun during the pause after a failure.
  if (mounted && task_ && !draining_) co_await ReadNode(Block());
  const bool known = told < known_until_;
  if (!mounted) co_await node_.AwaitRecords(kTimeForDetach);
  if (!mounted || (known && !draining_)) co_return;

  absl::Duration allowed = link_.deployment.shutdown_timeout;
  if (task_) allowed = std::min(allowed, task_->kill_timeout);
  allowed = std::max(allowed - kTimeToEnd, absl::ZeroDuration());
  link_.tracer.Write(
      {.event = "notice",
       .reason = std::string(known ? "this node drains" : "this node may be draining") +
                 ", so the shim serves until nothing is mounted, for at most " +
                 absl::FormatDuration(allowed),
       .cause = "drain"});

  const absl::Time limit = told + allowed;
  node_.Hurry();
  while ((mounted || node_.HasRecords()) && link_.Now() < limit) {
    co_await async::Sleep(kDrainPoll);
    mounted = co_await IsAnythingMounted(ledger_, host_);
  }
  if (link_.deployment.role != Deployment::Role::kNode) {
    co_await async::Sleep(std::clamp(limit - link_.Now(), absl::ZeroDuration(), kTimeForDetach));
  }
}

}  // namespace shim::nomad
