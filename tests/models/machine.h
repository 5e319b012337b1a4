#pragma once

#include <set>

#include "core/core.h"
#include "core/ports/fence_service.h"
#include "core/ports/plugin.h"
#include "models/disk.h"
#include "models/storage.h"

namespace shim::sim {

// One node: the real core between the models of its disk, its mount table and its plugin.
class Machine final : core::Plugin, core::Host, core::Trace, core::FenceService {
 public:
  Machine(Sim& sim, Storage& storage, std::string node, const core::Policy& limits,
          core::EngineFactory rules);
  ~Machine() override;

  void Start();
  // Of the shim alone. The plugin and the mounts go on.
  void Crash(core::Ending how = core::Ending::kKilled);
  void PowerOff();
  core::Core* shim() { return process_ ? process_->core.get() : nullptr; }
  absl::Duration Uptime() const { return sim_.Now() - started_; }  // Of the shim.
  // As a virtual machine is, or a process that is stopped. Time goes on.
  void Pause(bool paused);
  bool paused() const { return paused_; }
  absl::Time WallClock() override { return sim_.WallClock() + clock_skew; }
  bool powered() const { return powered_; }

  // As an engine calls: it leaves at its deadline, and gets UNAVAILABLE from a shim that is down.
  async::Task<core::Answer> Call(core::Request request, absl::Duration deadline);

  // As Docker calls a volume driver. It tries for 30 s.
  async::Task<absl::StatusOr<core::DriverReply>> Drive(core::DriverCall call);

  // Under faults: crashes the shim, at any step, and fills the disk, now and then.
  async::Task<> Misbehave();

  // The steps that its ledger holds for that volume, in words; empty if there are none.
  std::string Recorded(const std::string& volume_id);
  // Fails the run unless that is empty.
  void ExpectNothingRecorded(const std::string& volume_id);

  // Under faults: an operator runs `release` on any volume, now and then.
  async::Task<> ReleaseAtRandom();

  // Where a container that is given `path` ends up: empty if that is a link which dangles.
  std::string Resolve(const std::string& path) const;
  // For a path in the folder of published volumes.
  bool HostFinds(const std::string& path) const {
    return !links_.contains(path) || restarts_to_propagate == 0;
  }
  // As when Docker disables the plugin. Containers keep their own copies of the mounts.
  void LoseMounts();

  const std::string name;
  std::string csi_id = name;
  Disk disk;

  absl::Duration clock_skew;
  std::function<void()> on_node_info_change;
  // The plugin's new mounts do not reach the host until it has been restarted so many times.
  int restarts_to_propagate = 0;
  int losses = 0;  // Power cuts, and crashes while the ledger was behind.

 private:
  struct Process {
    explicit Process(absl::Time now) : executor(now) {}
    async::Executor executor;
    std::unique_ptr<core::Core> core;
    std::map<core::CallerId, async::Future<core::Answer>> callers;
  };

  async::Future<core::Answer> Send(const core::Request& request, absl::Duration limit) override;
  async::Future<absl::StatusOr<core::PluginFacts>> Facts() override;
  async::Future<absl::StatusOr<std::string>> NodeId() override;
  async::Future<absl::StatusOr<core::Segments>> NodeTopology() override;
  core::Request AsReceived(const core::Request& create) override { return create; }
  core::NewVolume VolumeIn(const core::Request& /*create*/, const core::Answer& answer) override {
    return answer.volume;
  }
  async::Future<absl::Status> RemoveLostAndFound(const std::string& path) override {
    return MakeFolder(path);
  }
  void ChangeNodeInfo() override { on_node_info_change(); }
  async::Future<core::VolumeStats> Stats(const std::string& volume_id, const std::string& path,
                                         const std::string& staging_path) override;
  async::Future<absl::StatusOr<core::StoredVolumes>> ListVolumes() override;
  async::Future<absl::Status> Fence(const core::FenceRequest& request) override;
  async::Future<absl::Status> ShutDownFileSystem(const std::string& path) override;
  std::string BootId() override { return std::to_string(boots_); }
  void EndPlugin() override { sim_.Spawn(RestartPlugin()); }
  core::Ending LastEnding() override { return last_ending_; }
  async::Future<absl::Status> MakeReadOnly(const std::string& path) override {
    return MakeFolder(path);
  }
  async::Future<std::shared_ptr<const core::MountTable>> Mounts() override;
  async::Future<absl::Status> MakeFolder(const std::string& path) override;
  async::Future<absl::Status> RemoveFolder(const std::string& path) override;
  async::Future<absl::Status> CheckFileSystem(const std::string& path) override;
  async::Future<absl::Status> MakeVolatileLink(const std::string& link,
                                               const std::string& target) override;
  async::Future<absl::Status> RemoveVolatileLink(const std::string& link,
                                                 const std::string& target) override;
  async::Future<absl::Status> FindLink(const std::string& link) override;
  void Write(const core::Event& event) override;
  async::Task<> CheckStale(std::string volume_id);
  async::Task<> CrashAndRestart();
  async::Task<> RestartPlugin();
  async::Task<> SwitchOff(std::string node, async::Future<absl::Status> answer);

  Sim& sim_;
  Storage& storage_;
  const core::Policy policy_;
  const core::EngineFactory rules_;
  std::unique_ptr<Process> process_;
  bool powered_ = true;
  bool paused_ = false;
  core::Ending last_ending_ = core::Ending::kOrderly;
  int boots_ = 0;
  int lives_ = 0;
  absl::Time started_;
  std::map<std::string, absl::Time> touched_;  // By a volume's ID or name.
  std::set<std::string> stale_;                // Volumes whose undoing the ledger may have lost.
  std::map<std::string, std::string> links_;
  async::Signal traced_;
};

}  // namespace shim::sim
