#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "manage/driver.h"

namespace shim::verify {

// The file that the tasks write and read.
inline constexpr char kMountPoint[] = "/volume";
inline constexpr char kFile[] = "/volume/csi-shim-verify";
inline constexpr char kOtherStorage[] =
    "what was written is not there, so this node got other storage";

struct VolumeOptions {
  std::string name;
  std::string driver;  // As the engine names it.
  std::map<std::string, std::string> parameters;
  int64_t bytes = 0;
  std::string text = name;  // What its file holds. A copy has its source's.
};

struct Node {
  std::string id;
  std::string name;
  std::string csi_id;
};

// `reason` continues "node NAME is left out, as".
using LeaveOut = std::function<void(const std::string& node_name, const std::string& reason)>;

class ScratchVolume;

// What the shim's commands can do with a scratch volume, as far as the plugin offers it.
class Trials {
 public:
  virtual ~Trials() = default;

  virtual const api::Offers& offers() const = 0;
  virtual absl::StatusOr<bool> HasUsage() = 0;
  // The same size each time.
  virtual absl::Status Resize(const manage::Patience& patience) = 0;
  virtual absl::Status CreateSnapshot(const manage::Patience& patience) = 0;
  virtual absl::Status RemoveSnapshot(const manage::Patience& patience) = 0;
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

  // Once it is created. Null if the engine has commands of its own, or no shim runs on this host.
  virtual std::unique_ptr<Trials> MakeTrials() const { return nullptr; }

  // `action` is "write" or "read". With Trials, it may be "hold", which runs until it is removed.
  virtual absl::Status StartTask(const std::string& action, const Node& node) = 0;
  // It has ended well, or holds the volume.
  virtual absl::StatusOr<bool> IsTaskDone() = 0;
  virtual absl::Status RemoveTask() = 0;
  virtual absl::StatusOr<bool> IsReleased() = 0;

  // Takes the next step towards the volume's end, whatever state it is in.
  virtual absl::StatusOr<bool> IsDeleted() = 0;
  // The shell command that removes what is left.
  virtual std::string RemovalCommand() const = 0;

  // What is known to be in the way, in words. `lasting` leaves out passing errors.
  virtual std::string Obstacle(bool lasting) const = 0;

 private:
  const VolumeOptions options_;
};

}  // namespace shim::verify
