#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>
#include <vector>

#include "commands/disks/driver.h"
#include "commands/verify/task.h"
#include "commands/verify/volume_options.h"

namespace shim::verify {

// By this much a volume is grown. Most storage is sold by it.
inline constexpr int64_t kGrowth = int64_t{1} << 30;

struct Node {
  std::string id;
  std::string name;
  std::string csi_id;
};

// `reason` continues "node NAME is left out, as".
using LeaveOut = std::function<void(const std::string& node_name, const std::string& reason)>;

class ScratchVolume;

// What can be done with a scratch volume besides mounting it, as far as the plugin offers it.
class Trials {
 public:
  virtual ~Trials() = default;

  virtual const api::Offers& offers() const = 0;
  virtual absl::StatusOr<bool> HasUsage() = 0;
  // The same size each time.
  virtual absl::Status Resize(const disks::Patience& patience) = 0;
  virtual absl::Status CreateSnapshot(const disks::Patience& patience) = 0;
  virtual absl::Status RemoveSnapshot(const disks::Patience& patience) = 0;
  virtual std::string SnapshotRemovalCommand() const = 0;
  // These have yet to be created.
  virtual std::unique_ptr<ScratchVolume> Restored() const = 0;
  virtual std::unique_ptr<ScratchVolume> Cloned() const = 0;
};

// One volume in an engine, and the one task at a time that uses it. Each call returns at once.
// Those that ask whether something has happened give an error if it never will.
class ScratchVolume {
 public:
  explicit ScratchVolume(VolumeOptions options) : options_(std::move(options)) {}
  virtual ~ScratchVolume() = default;

  const VolumeOptions& options() const { return options_; }
  const std::string& name() const { return options_.name; }

  // Comes first and changes nothing, so it also refuses whatever is sure to fail later.
  virtual absl::StatusOr<std::vector<Node>> UsableNodes(const LeaveOut& leave_out) = 0;

  virtual absl::Status Create() = 0;
  virtual absl::StatusOr<bool> IsCreated() = 0;
  // Whether a usable node is inside the topology that the volume was given.
  virtual bool Reaches(const Node& node) const = 0;

  // Once it is created. The error says why there are none.
  virtual absl::StatusOr<std::unique_ptr<Trials>> MakeTrials() = 0;

  virtual absl::Status StartTask(const Task& task, const Node& node) = 0;
  // Nothing until it has ended, or holds the volume.
  virtual absl::StatusOr<std::optional<Finding>> TaskFinding() = 0;
  virtual absl::Status RemoveTask() = 0;
  virtual absl::StatusOr<bool> IsReleased() = 0;

  // Takes the next step towards the volume's end, whatever state it is in.
  virtual absl::StatusOr<bool> IsDeleted() = 0;
  // Removes the engine's record of a released volume, and leaves its disk alone.
  virtual absl::Status Forget() = 0;
  // The shell command that removes what is left.
  virtual std::string RemovalCommand() const = 0;

  // What is known to be in the way, in words. `lasting` leaves out passing errors.
  virtual std::string Obstacle(bool lasting) const = 0;

 private:
  const VolumeOptions options_;
};

}  // namespace shim::verify
