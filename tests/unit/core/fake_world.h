#pragma once

#include <gmock/gmock.h>

#include "core/model/mounts.h"
#include "core/model/policy.h"
#include "core/ports/fence_service.h"
#include "core/ports/host.h"
#include "core/ports/plugin.h"
#include "core/ports/storage.h"
#include "core/ports/trace.h"
#include "core/ports/world.h"

namespace shim::core {

// A plugin and a disk that succeed at once and keep what they were asked, on node "here".
class FakeWorld : public testing::Test, Plugin, Host, LedgerStorage, Trace, FenceService {
 protected:
  ~FakeWorld() override { executor.Stop(); }

  void Pass(absl::Duration time) {
    const absl::Time end = executor.Now() + time;
    executor.Run(executor.Now());
    while (executor.NextTimer() <= end) executor.Run(executor.NextTimer());
    executor.Run(end);
  }

  async::Executor executor{absl::FromUnixSeconds(1'000'000)};
  const World world = {executor, *this, *this, *this, *this, *this};
  const Policy policy;

  std::vector<Method> sent;
  std::map<Method, async::Future<Answer>> slow_answers;  // The test resolves these.
  std::vector<Changes> writes;
  std::optional<async::Future<absl::Status>> slow_write;
  bool marked_gap = false;
  absl::StatusOr<std::string> node_id = "here";

 private:
  template <typename T>
  static async::Future<T> Ready(T value) {
    return async::Future<T>::Ready(std::move(value));
  }

  async::Future<Answer> Send(const Request& request, absl::Duration /*limit*/) override {
    sent.push_back(request.method);
    return slow_answers.contains(request.method) ? slow_answers[request.method] : Ready(Answer());
  }
  async::Future<absl::StatusOr<PluginFacts>> Facts() override {
    return Ready<absl::StatusOr<PluginFacts>>(PluginFacts{"fake", "1", true, true, true});
  }
  async::Future<absl::StatusOr<std::string>> NodeId() override { return Ready(node_id); }
  Request AsReceived(const Request& create) override { return create; }
  NewVolume VolumeIn(const Request& /*create*/, const Answer& answer) override {
    return answer.volume;
  }
  async::Future<absl::Status> RemoveLostAndFound(const std::string& path) override {
    return MakeFolder(path);
  }
  void ChangeNodeInfo() override {}
  async::Future<absl::StatusOr<Segments>> NodeTopology() override {
    return Ready<absl::StatusOr<Segments>>(Segments());
  }
  async::Future<core::VolumeStats> Stats(const std::string& /*volume_id*/,
                                         const std::string& /*path*/,
                                         const std::string& /*staging_path*/) override {
    return Ready(VolumeStats());
  }

  async::Future<absl::StatusOr<StoredVolumes>> ListVolumes() override {
    return Ready<absl::StatusOr<StoredVolumes>>(StoredVolumes());
  }
  async::Future<absl::Status> Fence(const FenceRequest& /*request*/) override {
    return Ready(absl::OkStatus());
  }

  std::string BootId() override { return ""; }
  Ending LastEnding() override { return Ending::kOrderly; }
  void EndPlugin() override {}
  absl::Time WallClock() override { return executor.Now(); }
  async::Future<absl::Status> MakeReadOnly(const std::string& /*path*/) override {
    return Ready(absl::OkStatus());
  }
  async::Future<absl::Status> ShutDownFileSystem(const std::string& path) override {
    return MakeReadOnly(path);
  }
  async::Future<std::shared_ptr<const MountTable>> Mounts() override {
    return Ready(std::make_shared<const MountTable>());
  }
  async::Future<absl::Status> MakeFolder(const std::string& /*path*/) override {
    return Ready(absl::OkStatus());
  }
  async::Future<absl::Status> RemoveFolder(const std::string& /*path*/) override {
    return Ready(absl::OkStatus());
  }
  async::Future<absl::Status> CheckFileSystem(const std::string& /*path*/) override {
    return Ready(absl::OkStatus());
  }
  async::Future<absl::Status> MakeVolatileLink(const std::string& link,
                                               const std::string& /*target*/) override {
    return FindLink(link);
  }
  async::Future<absl::Status> RemoveVolatileLink(const std::string& link,
                                                 const std::string& /*target*/) override {
    return FindLink(link);
  }
  async::Future<absl::Status> FindLink(const std::string& link) override {
    return Ready(absl::NotFoundError(link));
  }

  async::Future<absl::StatusOr<std::shared_ptr<const Records>>> Open() override {
    return Ready<absl::StatusOr<std::shared_ptr<const Records>>>(std::make_shared<const Records>());
  }
  async::Future<absl::Status> Write(Changes changes) override {
    writes.push_back(std::move(changes));
    return slow_write.value_or(Ready(absl::OkStatus()));
  }
  async::Future<> SetGap(bool gap) override {
    marked_gap = gap;
    return async::Future<>::Ready({});
  }

  void Write(const Event& /*event*/) override {}
};

}  // namespace shim::core
