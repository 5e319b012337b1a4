#pragma once

#include <absl/status/status.h>

#include <memory>
#include <string>

#include "lib/async/future.h"
#include "lib/base/mount.h"

namespace shim::core {

// How the last run of the shim, or of its plugin, came to an end.
enum class Ending { kOrderly, kKilled, kCrashed };

class Host {
 public:
  virtual ~Host() = default;
  virtual std::string BootId() = 0;
  virtual Ending LastEnding() = 0;
  // Ends the plugin and the shim in order. Docker then starts them again.
  virtual void EndPlugin() = 0;
  // Unlike the executor's time, it may be set forward or back. An engine's time stamps go by it.
  virtual absl::Time WallClock() = 0;
  // The table as the plugin sees it, or null where that cannot be seen.
  virtual async::Future<std::shared_ptr<const base::MountTable>> Mounts() = 0;
  virtual async::Future<absl::Status> MakeFolder(const std::string& path) = 0;
  // Only if it is empty.
  virtual async::Future<absl::Status> RemoveFolder(const std::string& path) = 0;
  // Removes the empty lost+found of a file system that has nothing else.
  virtual async::Future<absl::Status> RemoveLostAndFound(const std::string& path) = 0;
  // NOT_FOUND if the path leads nowhere, DATA_LOSS if its file system fails, and DEADLINE_EXCEEDED
  // if that hangs.
  virtual async::Future<absl::Status> CheckFileSystem(const std::string& path) = 0;

  // Makes the mount at `path` read-only, also where it has propagated to.
  virtual async::Future<absl::Status> MakeReadOnly(const std::string& path) = 0;

  // Stops all reading and writing of the file system at `path`, and discards what it has cached.
  virtual async::Future<absl::Status> ShutDownFileSystem(const std::string& path) = 0;

  // Mounts an empty file system on the parent of `target`, and makes `link` point to `target`.
  // Whatever then unmounts that file system leaves the link dangling. It fails if `link` is a
  // folder that is in use.
  virtual async::Future<absl::Status> MakeVolatileLink(const std::string& link,
                                                       const std::string& target) = 0;
  virtual async::Future<absl::Status> RemoveVolatileLink(const std::string& link,
                                                         const std::string& target) = 0;
  // NOT_FOUND if it is no link.
  virtual async::Future<absl::Status> FindLink(const std::string& link) = 0;
};

}  // namespace shim::core
