#include "nomad/draining.h"

#include <algorithm>

namespace shim::nomad {
namespace {

constexpr absl::Duration kDrainPoll = absl::Milliseconds(100);
constexpr absl::Duration kDrainQuestionLimit = absl::Seconds(1);
// For the plugin to end, and for the detach that follows the last unstage.
constexpr absl::Duration kTimeToEnd = absl::Seconds(2);
constexpr absl::Duration kTimeForDetach = absl::Seconds(1);

// The mount table also shows what is older than the ledger.
flow::Task<bool> IsAnythingMounted(core::Steward& steward) {
  for (const auto& [id, volume] : steward.book.volumes()) {
    if (core::StateOf(volume) >= core::State::kStaged) co_return true;
  }
  const std::shared_ptr<const core::MountTable> table = co_await steward.world.host.Mounts();
  co_return table&& std::any_of(table->begin(), table->end(), [](const core::Mount& mount) {
    return mount.path.find("/per-alloc/") != std::string::npos;
  });
}

}  // namespace

flow::Task<> OutlastUsers(Link& link) {
  if (link.site.role == Site::Role::kController) co_return;
  const absl::Time told = link.Now();
  bool mounted = co_await IsAnythingMounted(link.steward);
  if (!mounted) co_return;

  absl::Duration allowed = link.site.shutdown_timeout;
  std::string reason = "the shim cannot tell whether this node drains";
  const auto task = co_await link.api.ReadOwnTask().Within(kDrainQuestionLimit);
  if (task && task->ok()) {
    allowed = std::min(allowed, (*task)->kill_timeout);
    const auto node =
        co_await link.api.ReadNode((*task)->node_id, link.site.plugin).Within(kDrainQuestionLimit);
    if (node && node->ok() && (*node)->has_value()) {
      if (!(**node)->draining) co_return;
      reason = "this node drains";
    }
  }
  link.steward.world.trace.Write(
      {.event = "notice",
       .reason = reason + ", so it serves until nothing is mounted, for at most " +
                 absl::FormatDuration(std::max(allowed - kTimeToEnd, absl::ZeroDuration())),
       .cause = "drain"});

  const absl::Time limit = told + allowed - kTimeToEnd;
  while (mounted && link.Now() < limit) {
    co_await flow::Sleep(kDrainPoll);
    mounted = co_await IsAnythingMounted(link.steward);
  }
  if (link.site.role != Site::Role::kNode) {
    co_await flow::Sleep(std::clamp(limit - link.Now(), absl::ZeroDuration(), kTimeForDetach));
  }
}

}  // namespace shim::nomad
