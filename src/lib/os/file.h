#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/os/descriptor.h"

namespace shim::os {

// NOT_FOUND if it is missing, OUT_OF_RANGE if it has more than `limit` bytes.
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit);

// Readers see the old contents or the new, and so does a machine that lost its power.
absl::Status WriteFile(const std::string& path, std::string_view contents, mode_t mode = 0600);
// The same for readers, but without waiting for the disk.
absl::Status ReplaceFile(const std::string& path, std::string_view contents, mode_t mode = 0600);

// As mkdir -p. Folders that exist keep their mode.
absl::Status MakeFolders(const std::string& path, mode_t mode = 0700);
absl::Status SyncFolder(const std::string& path);

// The names in a folder, sorted. None if it cannot be read.
std::vector<std::string> List(const std::string& folder);
bool Exists(const std::string& path);
std::string Parent(const std::string& path);
// Drops an absolute path's doubled slashes and "." parts. ".." stays, because a link may stand
// before it.
std::string CleanPath(const std::string& path);
// Whether it is the folder, or lies below it.
bool IsWithin(const std::string& path, const std::string& folder);

// Locks the file, which is made if need be, until the descriptor is closed or the process ends.
// TryLock gives UNAVAILABLE while another holds it.
absl::StatusOr<Descriptor> TryLock(const std::string& path);
absl::StatusOr<Descriptor> Lock(const std::string& path);
// Only asks, so it never makes another's TryLock fail.
bool IsLocked(const std::string& path);

// A new private folder in `parent`, removed with all that it holds.
class TemporaryFolder {
 public:
  static absl::StatusOr<TemporaryFolder> Make(const std::string& parent = "/tmp");
  TemporaryFolder(TemporaryFolder&& other) noexcept : path_(std::exchange(other.path_, "")) {}
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  explicit TemporaryFolder(std::string path) : path_(std::move(path)) {}

  std::string path_;
};

}  // namespace shim::os
