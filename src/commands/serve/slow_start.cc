#include "commands/serve/slow_start.h"

#include "proxy/admin/crash_log.h"

namespace shim::serve {
namespace {

// Nomad's first probe may come too early, and its second comes 10 s later.
constexpr absl::Duration kUsualStart = absl::Seconds(12);
constexpr absl::Duration kPoll = absl::Milliseconds(250);

}  // namespace

async::Task<> SlowStart::Watch() {
  const core::Notice slow = {
      core::kSlowStartTopic, "the plugin's task has ended before Nomad found it healthy",
      "see why with nomad alloc status; after a failed probe, raise health_timeout in the job's "
      "csi_plugin block; after an OOM kill, raise its memory; otherwise read the plugin's log",
      "", /*problem=*/true};
  const auto leave = [this](const std::optional<core::Notice>& notice) {
    return worker_.Do([this, notice] { return admin::LeavePartingNotice(state_dir_, notice); });
  };
  const auto read = worker_.Do([this] { return admin::ReadPartingNotice(state_dir_); });
  notice_ = co_await read;
  for (absl::Duration waited; !is_healthy_(); waited += kPoll) {
    if (waited == kUsualStart) leave(slow);
    co_await async::Sleep(kPoll);
  }
  notice_.reset();
  leave(std::nullopt);
}

}  // namespace shim::serve
