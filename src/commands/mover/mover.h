#pragma once

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>

#include "commands/mover/overview.h"
#include "commands/mover/run.h"
#include "core/model/standing.h"
#include "core/ports/trace.h"

namespace shim::mover {

// The part of a shim that carries out copies, backups and schedules. It has a thread that reads the
// orders, and one for each run. Every shim that sees the cluster reads them, so that it can report
// on them, and the one that acts for the plugin runs them.
class Mover final : private Site {
 public:
  struct Facts {
    core::Standing standing;
    api::Offers offers;
    std::vector<core::Wait> waits;  // Needed only while it is busy.
  };
  using Connect = std::function<std::shared_ptr<const Platform>(const core::Standing&)>;

  Mover(Connect connect, absl::Duration interval, core::Trace& trace)
      : connect_(std::move(connect)), interval_(interval), trace_(trace) {}
  ~Mover() override;

  // These three never wait for the engine.
  void Tell(Facts facts);
  bool IsBusy() const;
  void Annotate(core::Report& report) const;

 private:
  absl::Time Now() const override;
  bool Pause(absl::Duration time) const override;
  api::Offers offers() const override;
  std::optional<core::Wait> WaitFor(const std::string& volume) const override;

  void Watch();
  void Begin(const std::shared_ptr<const Platform>& platform, const pb::Order& order);
  void Sweep(const Platform& platform, const Overview& overview);

  const Connect connect_;
  const absl::Duration interval_;
  core::Trace& trace_;
  const std::string runner_ = NewId();

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  Facts facts_;
  Overview overview_;
  std::shared_ptr<const Platform> platform_;
  bool standalone_ = false;  // Which kind that is.
  int running_ = 0;
  bool stopping_ = false;

  std::map<std::string, std::future<void>> runs_;  // By order. Only Watch uses these two.
  absl::Time next_sweep_ = absl::InfinitePast();
  std::thread watcher_;
};

}  // namespace shim::mover
