#pragma once

#include <absl/status/statusor.h>

#include "async/future.h"
#include "core/model/mounts.h"
#include "core/model/records.h"
#include "core/model/request.h"
#include "core/model/usage.h"

// All that the core can do to the world. No method blocks or calls back into the core: each starts
// the work and returns. `serve` implements these with gRPC, SQLite and files; the simulator with
// models.
namespace shim::core {

struct PluginFacts {
  std::string name;
  std::string version;
  bool controller = false;
  bool attaches = false;
  bool stages = false;
  bool attaches_read_only = false;
  bool reports_condition = false;  // Of a volume that is mounted.
  bool reports_usage = false;
  bool snapshots = false;
  bool clones = false;
  bool controller_expands = false;
  bool node_expands = false;
  bool expands_offline_only = false;
};

class Plugin {
 public:
  virtual ~Plugin() = default;
  // Always resolves: with DEADLINE_EXCEEDED once `limit` has passed.
  virtual async::Future<Answer> Send(const Request& request, absl::Duration limit) = 0;
  // These three are asked of the plugin until it has answered, and then remembered.
  virtual async::Future<absl::StatusOr<PluginFacts>> Facts() = 0;
  virtual async::Future<absl::StatusOr<std::string>> NodeId() = 0;
  virtual async::Future<absl::StatusOr<Segments>> NodeTopology() = 0;
  // The IDs of all volumes in the storage.
  virtual async::Future<absl::StatusOr<std::set<std::string>>> ListVolumes() = 0;
  // Of that mount. It says so if the plugin lacks the call, or fails it.
  virtual async::Future<VolumeStats> Stats(const std::string& volume_id, const std::string& path,
                                           const std::string& staging_path) = 0;
};

// How the last run of the shim, or of its plugin, came to an end.
enum class Ending { kOrderly, kKilled, kCrashed };

class Host {
 public:
  virtual ~Host() = default;
  virtual std::string BootId() = 0;
  virtual Ending LastEnding() = 0;
  // Unlike the executor's time, it may be set forward or back. An engine's time stamps go by it.
  virtual absl::Time WallClock() = 0;
  // The table as the plugin sees it, or null where that cannot be seen.
  virtual async::Future<std::shared_ptr<const MountTable>> Mounts() = 0;
  virtual async::Future<absl::Status> MakeFolder(const std::string& path) = 0;
  // Only if it is empty.
  virtual async::Future<absl::Status> RemoveFolder(const std::string& path) = 0;
  // NOT_FOUND if the path leads nowhere, DATA_LOSS if its file system fails, and DEADLINE_EXCEEDED
  // if that hangs.
  virtual async::Future<absl::Status> CheckFileSystem(const std::string& path) = 0;

  // Makes the mount at `path` read-only, also where it has propagated to.
  virtual async::Future<absl::Status> MakeReadOnly(const std::string& path) = 0;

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

// The core has one request open at a time, and repeats one that failed.
class LedgerStorage {
 public:
  virtual ~LedgerStorage() = default;
  // Fails while another shim holds the ledger, or the disk is unusable.
  virtual async::Future<absl::StatusOr<std::shared_ptr<const Records>>> Open() = 0;
  // All or nothing. A failure makes the next Open say `behind`, until a write has succeeded.
  // DATA_LOSS means that the ledger was set aside: the core then writes all that it knows.
  virtual async::Future<absl::Status> Write(Changes changes) = 0;

  // While there is a gap, calls have passed that are not written yet, and an Open by any other
  // process says `behind`. This does not wait behind a write, and needs no Open.
  virtual async::Future<> SetGap(bool gap) = 0;
};

enum class Origin { kEngine, kShim };

struct Event {
  // "call" (sent to the plugin), "done" (its answer), "joined", "dropped", "answered" (by the shim
  // alone), "repair" (a change made in the engine), "kept" (a release withheld) or "notice".
  std::string event;
  std::string method;
  std::string volume_id;
  Origin origin = Origin::kShim;
  std::string name;
  std::string node_id;
  std::string path;
  std::optional<Code> code;
  std::string error;
  std::optional<absl::Duration> duration;
  std::optional<absl::Duration> queued;
  std::string reason;  // In words, for whatever the shim did itself.
  std::string cause;   // The reason's kind: one of a few fixed words, fit for a metric's label.
};

class Trace {
 public:
  virtual ~Trace() = default;
  virtual void Write(const Event& event) = 0;
};

struct World {
  async::Executor& executor;
  Plugin& plugin;
  Host& host;
  LedgerStorage& storage;
  Trace& trace;
};

}  // namespace shim::core
