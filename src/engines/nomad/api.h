#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "engines/nomad/state/deployment.h"
#include "lib/async/future.h"

// Nomad's API, reduced to what the rules depend on. api/ speaks it over HTTP; the
// simulator models it.
namespace shim::nomad {

struct VolumeName {
  std::string space;  // The namespace.
  std::string id;

  std::string ToString() const { return id + "@" + space; }
  bool operator==(const VolumeName&) const = default;
  bool operator<(const VolumeName& other) const {
    return std::tie(space, id) < std::tie(other.space, other.id);
  }
};

struct JobName {
  std::string space;
  std::string id;

  bool operator==(const JobName&) const = default;
};

// Why a plugin's task has not become healthy. Without an exit code, Nomad killed it for being slow.
struct FailedStart {
  absl::Duration health_timeout;
  std::optional<int64_t> exit_code;
  bool out_of_memory = false;

  bool operator==(const FailedStart&) const = default;
};

struct Allocation {
  std::string id;
  std::string name;
  JobName job;
  std::string node_id;  // Empty, like the name, once Nomad has collected the allocation.
  std::string state;    // The client's status, such as "pending", "running" or "lost".
  bool ended = false;   // By the client's word. Until then it may be writing.
  bool told_to_stop = false;
  std::optional<absl::Time> since;  // When it was placed, or ended, by Nomad's clock.

  // Only from AllocationsOn.
  std::vector<VolumeName> asks_for;
  std::map<std::string, FailedStart> failed_plugins;  // By their IDs.
};

// A task group that should run, and that has not got as far as starting its tasks.
struct Unstarted {
  enum class State {
    kBlocked,  // The scheduler finds no node for it.
    kPending,  // Also after it was stopped, as its client goes on asking for the claim.
    kFailed,   // Its volumes could not be set up, and nothing has replaced it yet.
  };

  State state = State::kBlocked;
  Allocation allocation;  // While it is blocked, only its job and the evaluation's ID and time.
  std::string group;
  std::string reason;    // In Nomad's words, which may quote the plugin's.
  std::string replaces;  // The ID of the allocation that it was rescheduled from.
};

struct Job {
  struct Group {
    int64_t count = 1;
    std::vector<std::string> sources;    // The IDs of its CSI volumes.
    std::vector<std::string> per_alloc;  // Those to which each allocation adds its index.
  };

  bool stopped = false;
  std::map<std::string, Group> groups;
};

// One registration. Several may name the same storage.
struct Volume {
  VolumeName name;
  std::string csi_id;
  uint64_t created = 0;  // Raft indexes.
  uint64_t modified = 0;
  bool claimed = false;
  bool one_writer = false;  // By the access mode of its claims.
  std::string plugin;
  bool single_node = false;  // Likewise.
  bool has_topology = false;

  // Only from ReadVolume.
  std::vector<Allocation> claims;
  std::string spec;  // All that Register needs and Nomad shows, but for the name.
  bool has_mount_flags = false;
  std::string created_as;                      // The name that the plugin was given.
  std::map<std::string, std::string> options;  // Its parameters and context.
};

struct Node {
  enum class Status { kReady, kDown, kOther };

  std::string id;
  std::string name;
  Status status = Status::kOther;
  uint64_t modified = 0;

  // Only from ReadNode.
  std::string version;
  bool draining = false;
  std::string csi_id;
  bool csi_id_lost = false;  // Nomad has none now, so `csi_id` is empty or from an earlier view.
  bool controller = false;
  bool node_plugin = false;  // Like `controller`, it runs and is healthy.

  // When the watcher saw the status change, by this process's clock.
  absl::Time since = absl::InfinitePast();
};

// The task that this shim runs in.
struct OwnTask {
  std::string node_id;
  std::string plugin;
  absl::Duration kill_timeout;
  Deployment::Role role = Deployment::Role::kUnknown;
};

// What a registration has and Nomad does not show. The values come from the secrets file or
// from calls that this process saw, and never pass through the rules.
struct Withheld {
  VolumeName volume;  // The file may know it by this or by its CSI ID.
  std::string csi_id;
  std::optional<std::vector<std::string>> secret_names;  // Unset if nobody saw them.
  bool mount_flags = false;
};

using Items = std::map<std::string, std::string>;

struct Variable {
  uint64_t index = 0;  // 0 if there is none.
  Items items;
  std::string path;
};

// Makes a read wait for a change after `index`, for at most `limit`.
struct Block {
  uint64_t index = 0;
  absl::Duration limit;
};

struct VolumeList {
  uint64_t index = 0;
  std::vector<Volume> volumes;
};

template <typename T>
using Reply = async::Future<absl::StatusOr<T>>;
using Done = async::Future<absl::Status>;

// Every call resolves in bounded time. A list is whole or an error, and "there is none" is always
// Nomad's own word. After an error, a write may still land.
class Api {
 public:
  virtual ~Api() = default;

  // False if the task was given neither an address nor a token. That is the operator's choice to
  // do without the checks that need the API.
  virtual bool IsSetUp() const = 0;

  // In all namespaces. A `csi_id` narrows the list to that storage.
  virtual Reply<VolumeList> Volumes(const std::string& plugin, const std::string& csi_id,
                                    Block block) = 0;
  virtual Reply<std::optional<Volume>> ReadVolume(const VolumeName& name) = 0;
  virtual Reply<std::vector<Node>> Nodes() = 0;
  virtual Reply<std::optional<Node>> ReadNode(const std::string& id, const std::string& plugin,
                                              Block block) = 0;
  virtual Reply<std::vector<Allocation>> LiveAllocations() = 0;
  virtual Reply<std::vector<Allocation>> AllocationsOn(const std::string& node_id) = 0;
  virtual Reply<OwnTask> ReadOwnTask() = 0;
  // Of all jobs, whatever volumes they have.
  virtual Reply<std::vector<Unstarted>> UnstartedAllocations() = 0;
  // Why that allocation's volumes could not be set up. It is empty if they could.
  virtual Reply<std::optional<std::string>> ReadSetupFailure(const JobName& job,
                                                             const std::string& id) = 0;
  virtual Reply<std::optional<Job>> ReadJob(const JobName& name) = 0;

  // Paths and their indexes.
  virtual Reply<std::map<std::string, uint64_t>> Variables(const std::string& prefix) = 0;
  virtual Reply<Variable> ReadVariable(const std::string& path, Block block) = 0;
  // These two are ABORTED unless the variable still has the index `expected`.
  virtual Reply<uint64_t> WriteVariable(const std::string& path, const Items& items,
                                        uint64_t expected) = 0;
  virtual Done DeleteVariable(const std::string& path, uint64_t expected) = 0;

  // Changes nothing.
  virtual Done MayRegister() = 0;
  // FAILED_PRECONDITION names what this process could not supply. It asks Nomad nothing.
  virtual absl::Status CheckAtHand(const Withheld& withheld) const = 0;
  // Whether a call has brought this process secrets of that volume, which another may lack.
  virtual bool HasSeenSecrets(const std::string& csi_id) const = 0;
  // Sends nothing unless CheckAtHand passes.
  virtual Done Register(const VolumeName& name, const std::string& spec,
                        const Withheld& withheld) = 0;
  // A registration of kWakeVolume, which is no storage.
  virtual Done RegisterSentinel(const VolumeName& name, const std::string& plugin) = 0;
  // `force` drops the claims, unless one's allocation is meant to run.
  virtual Done Deregister(const VolumeName& name, bool force) = 0;
  // Has the scheduler look again at each job that is blocked in the namespace.
  virtual Done EvaluateBlocked(const std::string& space) = 0;
  // Has it replace the job's failed allocations now, without their delay.
  virtual Done Reschedule(const JobName& job) = 0;
};

}  // namespace shim::nomad
