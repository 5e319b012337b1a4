#pragma once

#include "core/model/notice.h"
#include "lib/loop/worker.h"

namespace shim::serve {

// Nomad kills a plugin that is slow to become healthy, and the shim with it. So the state folder
// has a notice for as long as a start is overdue, for `doctor` and for the next run to find.
class SlowStart {
 public:
  SlowStart(loop::Loop& loop, std::string state_dir, std::function<bool()> is_healthy)
      : state_dir_(std::move(state_dir)), is_healthy_(std::move(is_healthy)), worker_(loop) {}

  async::Task<> Watch();

  // Set while the plugin is not healthy, if the last run ended that way.
  const std::optional<core::Notice>& notice() const { return notice_; }

 private:
  const std::string state_dir_;
  const std::function<bool()> is_healthy_;
  std::optional<core::Notice> notice_;
  loop::Worker worker_;
};

}  // namespace shim::serve
