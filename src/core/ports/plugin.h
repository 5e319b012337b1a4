#pragma once

#include <absl/status/statusor.h>

#include <set>

#include "core/model/request.h"
#include "core/model/usage.h"
#include "lib/async/future.h"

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
  bool lists_nodes = false;  // In ListVolumes.
};

// The IDs of all volumes in the storage, each with the nodes that the plugin has it attached to.
using StoredVolumes = std::map<std::string, std::set<std::string>>;

class Plugin {
 public:
  virtual ~Plugin() = default;
  // Always resolves: with DEADLINE_EXCEEDED once `limit` has passed.
  virtual async::Future<Answer> Send(const Request& request, absl::Duration limit) = 0;
  // For a create that no engine has sent: the request as it would have arrived, with its options
  // read, and the volume that the engine would have been given.
  virtual Request AsReceived(const Request& create) = 0;
  virtual NewVolume VolumeIn(const Request& create, const Answer& answer) = 0;
  // These three are asked of the plugin until it has answered, and then remembered.
  virtual async::Future<absl::StatusOr<PluginFacts>> Facts() = 0;
  virtual async::Future<absl::StatusOr<std::string>> NodeId() = 0;
  virtual async::Future<absl::StatusOr<Segments>> NodeTopology() = 0;
  // The engine's next NodeGetInfo gets another limit of volumes than its last one did.
  virtual void ChangeNodeInfo() = 0;

  virtual async::Future<absl::StatusOr<StoredVolumes>> ListVolumes() = 0;
  // Of that mount. It says so if the plugin lacks the call, or fails it.
  virtual async::Future<VolumeStats> Stats(const std::string& volume_id, const std::string& path,
                                           const std::string& staging_path) = 0;
};

}  // namespace shim::core
