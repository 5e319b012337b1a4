#pragma once

#include <absl/time/time.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "lib/os/descriptor.h"

namespace shim::sample {

struct Attachment {
  std::string device;
  bool single_node = false;
};

// A stage or a publish.
struct Use {
  std::string node;
  std::string path;
  std::string boot_id;
  bool read_only = false;
};

// A volume or a snapshot.
struct Disk {
  std::string id;
  std::string name;
  int64_t capacity = 0;
  std::string source;                             // The ID of what it was filled from.
  int64_t created = 0;                            // Unix seconds.
  std::map<std::string, Attachment> attachments;  // By node.
  std::vector<Use> stages;
  std::vector<Use> publishes;
  int64_t file_system = 0;  // Its size, if that is still less than the capacity.
  bool grown = false;
};

// What the call log says of one call. It has no place for a secret.
struct Visit {
  std::string method;
  std::string node;  // The plugin's own.
  std::string volume_id;
  std::string name;
  std::string node_id;  // From the request.
  std::string path;
  std::string fs_type;
  int mount_flags = 0;
  std::set<std::string> keys;  // Of parameters and volume context.
  std::string device;          // Picked for an attach.
  absl::Time start;
  absl::Status status;
  std::string violation;   // How it broke CSI's order.
  bool two_nodes = false;  // It left a single-node volume with two live nodes.
};

// The storage: plain files in one folder, shared by every plugin that is given that folder.
// Whoever changes anything holds Lock.
class Backend {
 public:
  explicit Backend(std::string root) : root_(std::move(root)) {}
  absl::Status Prepare() const;
  absl::StatusOr<os::Descriptor> Lock() const;

  enum class Kind { kVolume, kSnapshot };
  std::string Folder(Kind kind, const std::string& id) const;
  std::vector<std::string> Ids(Kind kind) const;
  // A folder that was made by hand is a volume too.
  absl::StatusOr<Disk> Find(Kind kind, const std::string& id) const;
  absl::StatusOr<Disk> FindNamed(Kind kind, const std::string& name) const;
  // Gives `disk` a new ID, and a copy of the folder `from` if there is one.
  absl::Status Create(Kind kind, Disk& disk, const std::string& from) const;
  // Makes the volume's folder a second name of `other`'s, and moves its files over those there.
  absl::Status MergeInto(const Disk& volume, const std::string& other) const;
  absl::Status Save(Kind kind, const Disk& disk) const;
  absl::Status Delete(Kind kind, const Disk& disk) const;

  // Exists while that device name is taken on that node.
  std::string DeviceFile(const std::string& node, const std::string& device) const;
  // A node lives while some process holds what Live returned.
  absl::StatusOr<os::Descriptor> Live(const std::string& node) const;
  bool IsAlive(const std::string& node) const;
  // 1 the first time, then 2, and so on.
  absl::StatusOr<int64_t> Count(const std::string& counter) const;

  void LogStart(const Visit& visit) const;
  void LogEnd(const Visit& visit) const;

 private:
  std::string Record(Kind kind, const std::string& id) const;
  std::string NameFile(Kind kind, const std::string& name) const;

  std::string root_;
};

// Removes all that is in it.
absl::Status EmptyFolder(const std::string& folder);
// Gives each file in `copy` the owner and mode that it has in `original`.
absl::Status CopyOwners(const std::string& original, const std::string& copy);

}  // namespace shim::sample
