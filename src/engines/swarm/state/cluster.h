#pragma once

#include <absl/time/time.h>

#include <memory>
#include <optional>
#include <set>
#include <tuple>

#include "core/model/failover.h"
#include "core/model/notice.h"
#include "core/model/step.h"
#include "core/model/usage.h"
#include "core/model/waits.h"
#include "engines/swarm/state/messages.h"

// A swarm, as far as volumes are concerned. An `id` is Swarm's; a `csi_id` is the plugin's.
namespace shim::swarm {

struct Self {
  std::string node_id;  // Empty outside a swarm.
  std::string name;
  std::string version;
  std::string driver;
  bool manager = false;
  std::vector<std::string> managers;  // Their addresses.
  // Where dockerd has kPublishedFolder. Empty outside a managed plugin.
  std::string published_folder;
};

enum class Sharing { kNone, kReadOnly, kOneWriter, kAll };
// In Docker's words.
std::string SharingWord(Sharing sharing);
std::optional<Sharing> SharingCalled(const std::string& word);
inline const char* ScopeWord(bool single_node) { return single_node ? "single" : "multi"; }

// A mount of a named volume, which Docker asks the shim for and Swarm knows nothing of.
struct NamedMount {
  std::string name;
  bool writes = true;
  core::Context options;  // These two only in a task.
  std::string error;      // Why the leader cannot tell which volume it is.
  std::string driver;     // Only in a container.
};

// A service whose one idle task asks Swarm for a cluster volume, for the users of the named volume
// on one node. To all other rules it is a user's service. See named/holders.h.
struct NamedHolder {
  std::string volume;  // Its name.
  std::string node_id;
  bool writer = false;
  // The volume's, which a worker has no other way to learn.
  Sharing sharing = Sharing::kNone;
  bool single_node = true;

  auto operator<=>(const NamedHolder&) const = default;
};

// One on this node that has mounts or is a task's.
struct Container {
  std::string id;
  std::string name;
  std::vector<std::string> volume_ids;
  // Docker says so only once the start is over, long after the container has got its mounts.
  bool started = true;
  bool query = false;
  Requests requests;  // As in its Query.
  std::string task_id;
  std::vector<NamedMount> named;  // Of any driver.
  bool holder = false;            // Of either kind.
  std::optional<NamedHolder> named_holder;
  bool fills = false;  // As in a Task.

  bool Uses(const std::string& volume_id) const;
};

struct Node {
  std::string id;
  std::string name;
  std::string csi_id;  // Empty unless it reports this plugin.
  bool up = false;     // Swarm has not called it down. Rules go by ClusterView::PresenceOf.
  bool manager = false;
  bool leader = false;
  bool ready = true;    // Unlike `up`, not while a new leader has yet to hear from it.
  bool active = true;   // The operator has neither drained nor paused it.
  int64_t version = 0;  // The Raft index of its last change.
  bool paused_by_shim = false;
};

// A mark in Swarm's record of a volume goes through all four, and is then removed.
using Phase = core::Claim::Phase;

// The mark that says that the volume is on that node, or on its way to or from it.
struct Publication {
  std::string node_id;
  Phase phase = Phase::kAttaching;
  // These tell of its publish context.
  bool has_context = false;
  bool declined = false;  // See AttachCalls::Decline. That node never gets a grant under this mark.
  bool granted = false;

  // Swarm's attach has not brought the node a grant, so only a query can.
  bool AwaitsGrant() const { return phase == Phase::kInUse && !granted && !declined; }
};

enum class Availability { kActive, kPause, kDrain };

// The ID of a Swarm secret for each key that the plugin gets.
using SecretIds = std::map<std::string, std::string>;

struct Volume {
  std::string id;
  std::string name;
  std::string group;
  std::string csi_id;  // Empty until the plugin has created it.
  bool ours = false;
  bool untagged = false;  // It names its driver "nfs", where nodes announce "nfs:latest".
  int64_t version = 0;
  absl::Time updated;
  bool single_node = true;
  Sharing sharing = Sharing::kNone;
  Availability availability = Availability::kActive;
  core::Context context;
  std::vector<Publication> publications;
  core::Topology topology;
  int64_t capacity = 0;  // As it was created.
  bool block = false;
  SecretIds secrets;
  core::Context options;
  int64_t asked_size = 0;
  bool named = false;        // It was made for a named volume.
  bool replacement = false;  // The shim made it in place of an earlier record.
  bool on_host = false;      // It is in no swarm. See named/host_volumes.h.

  // Two hosts that choose one name must not get one disk.
  std::string NameInStorage() const { return on_host ? name + "-" + id.substr(0, 8) : name; }
  const Publication* On(const std::string& node_id) const;
  core::Access access() const;
};

struct Mount {
  std::string source;     // A volume's name, or "group:NAME".
  std::string volume_id;  // Empty until the task is assigned.
  bool writes = true;
};

enum class Progress { kWaiting, kAssigned, kRunning, kEnded };

// Only tasks with cluster volumes, or with named volumes of this plugin, are listed.
struct Task {
  std::string id;
  std::string service_id;
  std::string node_id;
  int64_t slot = 0;
  Progress progress = Progress::kWaiting;
  bool wanted = true;  // Not told to stop.
  bool holder = false;
  std::string state;  // In Swarm's words.
  std::optional<absl::Time> since;
  std::vector<Mount> mounts;
  absl::Time created;
  std::string message;  // What Swarm says of it.
  int64_t version = 0;  // The Raft index of its last change, which no clock can put out of order.
  std::vector<NamedMount> named;
  bool named_holder = false;
  std::string container;  // Set if it is no task of Swarm's, but stands for that container.
  bool fills = false;     // It is the task of a copy or a restore that writes.

  // It reads "starting" until its health check has passed, and may write all that time.
  bool has_started() const { return progress == Progress::kRunning || state == "starting"; }
};

// A service whose one idle task makes Swarm's scheduler keep a volume on a node.
struct Holder {
  std::string volume_id;
  std::string node_id;
  bool writer = false;  // It takes the one writer's place, so that Swarm admits no other.

  bool operator==(const Holder&) const = default;
  bool operator<(const Holder& other) const {
    return std::tie(volume_id, node_id, writer) <
           std::tie(other.volume_id, other.node_id, other.writer);
  }
};

// A service through which the managers ask one node's shim. See queries.h.
struct Query {
  std::string node_id;
  bool by_task = false;  // That node is a worker.
  int64_t version = 0;
  std::optional<NodeAnswer> answer;  // A manager's.
  bool survey = false;               // An operator's command asks.
  Requests requests;
  std::string service_id;  // Empty until it is stored.
};

struct Service {
  std::string id;
  std::string name;
  bool global = false;
  // Set only for services that this plugin's shims made.
  std::optional<Holder> holder;
  bool nudge = false;
  std::optional<Query> query;
  int64_t version = 0;
  bool job = false;
  bool update_paused = false;
  std::string steered_by;                // The driver whose shim has constrained it for a moment.
  std::set<std::string> previous_specs;  // The names of those that it needs.
  bool never_writes = false;             // The operator's word about its read-only mounts.
  size_t template_hash = 0;              // Changes with each update that replaces its tasks.
  std::optional<NamedHolder> named_holder;
  core::Context labels;  // Only if a template in a mount needs them.
  int64_t replicas = 0;
};

// A service's spec from before its last update, which a move would push out of Swarm's memory. It
// is kept in a Swarm config.
struct PreviousSpec {
  std::string config_id;
  std::string name;
};

// A volume's record, kept in a Swarm config while it is being replaced.
struct Saved {
  std::string config_id;
  std::string name;
  bool readable = false;  // False for a newer format; the fields below are then empty.
  std::string volume_id;
  Availability availability = Availability::kActive;
  core::NewVolume answer;
  std::string whole;  // As Swarm gave it.
};

// What Swarm's record of a volume cannot say about its disk. It is kept in a Swarm config.
struct Disk {
  std::string config_id;  // Empty until it is stored.
  int64_t version = 0;
  std::string csi_id;
  int64_t size = 0;   // As the plugin last grew it.
  int64_t asked = 0;  // By the last resize.
  bool disk_due = false;
  bool file_system_due = false;
  std::string error;                    // Of the step that is due, or of a resize that was refused.
  std::optional<core::NewVolume> kept;  // As its record was when it was removed.

  bool operator==(const Disk&) const = default;
};

// A snapshot that the operator has asked for. It is kept in a Swarm config.
struct VolumeSnapshot {
  enum class State { kTaking, kReady, kFailed };

  std::string config_id;  // Empty until it is stored.
  int64_t version = 0;
  absl::Time created;
  std::string name;
  std::string volume;     // The source's name.
  std::string source_id;  // Its CSI ID.
  SecretIds secrets;
  bool automatic = false;  // The operator gave it no name.
  State state = State::kTaking;
  bool removed = false;  // It is to be deleted.
  std::string csi_id;
  int64_t size = 0;
  std::string error;
  core::Context options;  // For the plugin.
  bool absent = false;    // No call can have taken it. Otherwise one without an ID may exist.
  bool given_up = false;  // The call crashes the plugin or the proxy.

  bool MayBeOrphan() const { return state == State::kFailed && csi_id.empty() && !absent; }
  // Unlike the operator's name, this suits every plugin, and no other swarm's snapshot has it.
  std::string NameInStorage() const { return "snapshot-" + config_id; }
  bool operator==(const VolumeSnapshot&) const = default;
};

std::string Name(VolumeSnapshot::State state);

// CSI has no word for a snapshot that has failed in the storage. Some plugins call it not ready.
inline constexpr absl::Duration kLongestTaking = absl::Hours(24);

// An attachment that Swarm has dropped, and that only a manager which does not lead knows of. It is
// kept in a Swarm config until the leader has taken it over.
struct Handover {
  std::string config_id;  // Empty until it is stored.
  std::string csi_id;
  std::string csi_node;
};

// A manager's word that containers of its own, which are no tasks, want a named volume. It is kept
// in a Swarm config.
struct ContainerClaim {
  std::string config_id;  // Empty until it is stored.
  int64_t version = 0;
  std::string volume;
  std::string node_id;
  // Of the writer, or else of any. Docker asks for a volume before it lists a new container.
  std::string container_id;
  std::string container;
  bool writes = false;
  bool running = false;

  bool operator==(const ContainerClaim&) const = default;
};

// A volume that a copy or a restore has begun to fill. It is kept in a Swarm config.
struct Unfinished {
  std::string volume;  // Its name.
};

// The lists are shared, because one that has not changed is not read again.
struct Cluster {
  template <typename T>
  using List = std::shared_ptr<const std::vector<T>>;

  List<Volume> volumes;
  List<Task> tasks;
  List<Service> services;
  List<Saved> saved;
  List<Node> nodes;
  List<Disk> disks = std::make_shared<std::vector<Disk>>();
  List<VolumeSnapshot> snapshots = std::make_shared<std::vector<VolumeSnapshot>>();
  List<PreviousSpec> previous_specs = std::make_shared<std::vector<PreviousSpec>>();
  List<Handover> handovers = std::make_shared<std::vector<Handover>>();
  List<core::Failover> failovers = std::make_shared<std::vector<core::Failover>>();
  List<ContainerClaim> claims = std::make_shared<std::vector<ContainerClaim>>();
  List<Unfinished> unfinished = std::make_shared<std::vector<Unfinished>>();
};

// Swarm's ID of the volume that is staged, published or mounted from `path`.
inline std::string VolumeAt(const std::string& path) { return path.substr(path.rfind('/') + 1); }

// Whether a mount's source names the volume or its group.
inline bool Selects(const std::string& source, const Volume& volume) {
  return source == volume.name || source == "group:" + volume.group;
}

// The node ID of a host without a swarm.
inline constexpr char kHostId[] = "host";

// On a user's service. See Service::never_writes.
inline constexpr char kNeverWritesLabel[] = "csi-shim.never-writes";

// The name, and CSI ID, of a volume that exists only to make Swarm connect to the plugin.
inline constexpr char kSentinelPrefix[] = "csi-shim-wake-";
std::string SentinelName(const std::string& driver, const SecretIds& secrets);
inline bool IsSentinel(const std::string& name) { return name.starts_with(kSentinelPrefix); }

// A volume that stands in for the source of a copy or a backup. Only the shim's own task has it.
inline constexpr char kScratchSuffix[] = "-scratch";
inline bool IsScratch(const std::string& name) {
  return name.starts_with("csi-shim-") && name.ends_with(kScratchSuffix);
}

}  // namespace shim::swarm
