#pragma once

#include <sys/types.h>

#include "commands/serve/mailbox.h"
#include "core/model/mounts.h"
#include "core/ports/host.h"
#include "lib/loop/worker.h"
#include "lib/os/file_system_check.h"
#include "proxy/csi/options.h"

namespace shim::serve {

inline constexpr absl::Duration kFolderTimeout = absl::Seconds(10);
inline constexpr int kMaxFolderThreads = 128;

// The machine as the plugin sees it, which may be from another mount namespace.
class PluginHost : public core::Host {
 public:
  // `child` is the plugin's process if the shim started it, and otherwise 0.
  PluginHost(loop::Loop& loop, std::shared_ptr<Mailbox> mailbox, std::string socket, pid_t child,
             core::Ending last_ending);

  std::string BootId() override;
  core::Ending LastEnding() override { return last_ending_; }
  void EndPlugin() override;
  absl::Time WallClock() override;
  async::Future<std::shared_ptr<const core::MountTable>> Mounts() override;
  async::Future<absl::Status> MakeFolder(const std::string& path) override;
  async::Future<absl::Status> RemoveFolder(const std::string& path) override;
  async::Future<absl::Status> RemoveLostAndFound(const std::string& path) override;
  async::Future<absl::Status> CheckFileSystem(const std::string& path) override;
  async::Future<absl::Status> MakeReadOnly(const std::string& path) override;
  async::Future<absl::Status> ShutDownFileSystem(const std::string& path) override;
  async::Future<absl::Status> MakeVolatileLink(const std::string& link,
                                               const std::string& target) override;
  async::Future<absl::Status> RemoveVolatileLink(const std::string& link,
                                                 const std::string& target) override;
  async::Future<absl::Status> FindLink(const std::string& link) override;

  // Sets the owner and mode of the volume that is published at `path`.
  async::Future<absl::Status> SetRoot(const std::string& path, const csi::RootAccess& access);
  // Before `path` is mounted or unmounted. A check there would keep the old mount busy, and speak
  // for the new one.
  async::Task<> EndCheck(std::string path);
  // Another process may be behind the socket now.
  void ConnectionChanged();

 private:
  class Process;
  using Table = std::shared_ptr<const core::MountTable>;

  struct Check {
    std::shared_ptr<os::FileSystemCheck> child = std::make_shared<os::FileSystemCheck>();
    async::Future<absl::Status> done;
  };

  async::Task<> ReadTables();
  static async::Task<absl::Status> AwaitCheck(std::string path, Check check);
  async::Task<absl::Status> OnOwnThread(std::string path, std::function<absl::Status()> work);
  void StartThread(std::function<absl::Status()> work,
                   const std::function<void(absl::Status)>& on_end);

  async::Executor& executor_;
  const std::shared_ptr<Mailbox> mailbox_;
  const std::shared_ptr<Process> process_;
  const bool supervised_;
  const core::Ending last_ending_;
  int threads_ = 0;
  std::map<std::string, Check> checks_;  // Those under way, by path.
  bool reading_ = false;
  std::optional<async::Future<Table>> next_table_;
  loop::Worker reader_;
};

}  // namespace shim::serve
