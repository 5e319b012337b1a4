#pragma once

#include <absl/status/status.h>
#include <sys/types.h>

#include <atomic>
#include <mutex>
#include <string>

namespace shim::os {

// Asks a file system whether it answers. That is done in a child process, because a thread that
// hangs there cannot be ended, and keeps the mount busy for good.
class FileSystemCheck {
 public:
  // Blocks. NOT_FOUND if the path leads nowhere, DATA_LOSS if its file system fails, and
  // DEADLINE_EXCEEDED after Kill.
  absl::Status Run(const std::string& path);
  // From any thread.
  void Kill();

 private:
  std::mutex mutex_;  // Keeps the child from being reaped while it is signalled.
  std::atomic<pid_t> child_ = 0;
  std::atomic<bool> killed_ = false;
};

}  // namespace shim::os
