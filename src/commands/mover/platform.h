#pragma once

#include <absl/time/time.h>

#include "commands/mover/store.h"
#include "commands/tasks/task.h"
#include "core/model/unfinished.h"
#include "engines/swarm/state/cluster.h"

namespace shim::mover {

// All that the shim makes for a run has this in front of its name.
inline constexpr char kOwnPrefix[] = "csi-shim-";

struct Volume {
  std::string name;
  std::string driver;
  std::string csi_id;    // Empty until the plugin has created it.
  std::string identity;  // No disk of another cluster has it.
  bool block = false;
  bool bound = false;  // Not every node can reach it.
  bool has_many_writers = false;
  tasks::Mount mount;
  core::Context options;
};

// A task or container that has a volume.
struct User {
  std::string name;
  bool writes = true;    // Or it leaves no room for another user.
  bool leaving = false;  // It has been told to stop.
  pb::Workload workload;
};

struct NewVolume {
  std::string name;
  std::string driver;
  core::Context options;
  std::string source;    // If set, it is a clone of that volume,
  std::string snapshot;  // or else made from this snapshot of it.
};

// Nomad's are given in the same form.
using Snapshot = swarm::VolumeSnapshot;

struct Node {
  std::string id;
  std::string name;
  std::string address;
};

// What copies and backups need of a swarm, of Nomad or of a host. Each call blocks, is safe on any
// thread and may be repeated. Those that give a bool take one step, and say whether it was the
// last.
class Platform {
 public:
  virtual ~Platform() = default;

  virtual const Store& store() const = 0;
  virtual const tasks::Tasks& tasks() const = 0;

  // As the engine would list a volume or a plugin that the operator calls so.
  virtual std::string FullName(const std::string& volume) const = 0;
  virtual absl::StatusOr<std::string> FindDriver(const std::string& driver) const = 0;

  // NOT_FOUND if there is none.
  virtual absl::StatusOr<Volume> Find(const std::string& name) const = 0;
  // By its name or its ID.
  virtual absl::StatusOr<Node> FindNode(const std::string& name) const = 0;
  virtual absl::Status Create(const NewVolume& volume) const = 0;
  // `failed` says that the plugin has refused to create it.
  virtual absl::StatusOr<bool> Delete(const std::string& name, bool failed) const = 0;

  // Without the shim's own tasks.
  virtual absl::StatusOr<std::vector<User>> UsersOf(const Volume& volume) const = 0;
  virtual absl::Status Stop(const pb::Workload& workload) const = 0;
  // It leaves one alone that has been removed or scaled meanwhile.
  virtual absl::Status Resume(const pb::Workload& workload) const = 0;

  // The oldest first.
  virtual absl::StatusOr<std::vector<Snapshot>> Snapshots(const std::string& driver) const = 0;
  // Gives it as it is now.
  virtual absl::StatusOr<Snapshot> Take(const Volume& volume, const Snapshot& wanted) const = 0;
  virtual absl::StatusOr<bool> RemoveSnapshot(const std::string& driver, const std::string& name,
                                              bool force) const = 0;

  // For a shutdown: ends all calls.
  virtual void Cancel() const = 0;
};

}  // namespace shim::mover
