#include "commands/serve/runtime_files.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "lib/rpc/socket.h"

namespace shim::serve {
namespace {

// The processes of a shim that was just killed take a moment to go.
constexpr int kClaimAttempts = 25;
constexpr absl::Duration kClaimPause = absl::Milliseconds(20);

// Locks that nobody holds are all that a shim leaves which never served a call.
void RemoveIfUnused(const std::string& folder) {
  std::vector<std::string> files = os::List(folder);
  for (std::string& file : files) {
    file.insert(0, folder + "/");
    if (!file.ends_with(".lock") || os::IsLocked(file)) return;
  }
  for (const std::string& file : files) unlink(file.c_str());
  rmdir(folder.c_str());
}

}  // namespace

RuntimeFiles::~RuntimeFiles() {
  for (const std::string& file : files_) unlink(file.c_str());
  std::for_each(folders_.rbegin(), folders_.rend(), RemoveIfUnused);
}

absl::Status RuntimeFiles::MakeFolders(const std::string& path, mode_t mode) {
  std::vector<std::string> missing;
  for (std::string at = path; !os::Exists(at) && at != os::Parent(at); at = os::Parent(at)) {
    missing.push_back(at);
  }
  folders_.insert(folders_.end(), missing.rbegin(), missing.rend());
  return os::MakeFolders(path, mode);
}

absl::Status RuntimeFiles::ClaimSocket(const std::string& path) {
  RETURN_IF_ERROR(rpc::CheckSocketPath(path));
  annex_ = absl::StrCat(os::Parent(path), "/.", path.substr(path.rfind('/') + 1), ".shim");
  absl::Status status = TryToClaim(path);
  for (int i = 1; i < kClaimAttempts && !status.ok(); ++i) {
    absl::SleepFor(kClaimPause);
    status = TryToClaim(path);
  }
  return status;
}

absl::Status RuntimeFiles::TryToClaim(const std::string& path) {
  RETURN_IF_ERROR(rpc::CheckSocketFree(path));
  absl::Status made = MakeFolders(os::Parent(path), 0755);
  if (made.ok()) made = MakeFolders(annex_, 0700);
  absl::StatusOr<os::Descriptor> lock = made.ok() ? os::TryLock(annex_ + "/lock") : made;
  if (made.ok() && absl::IsUnavailable(lock.status())) {
    lock = absl::UnavailableError("it is already in use by a csi-shim that is starting");
  }
  if (!lock.ok()) return base::Within("cannot listen on " + path, lock.status());
  lock_ = *std::move(lock);
  files_.push_back(annex_ + "/lock");
  folders_.push_back(annex_);  // Also if a shim that was killed left it.
  return absl::OkStatus();
}

absl::StatusOr<std::string> RuntimeFiles::PrivateSocket(const std::string& name) {
  std::string folder = annex_;
  if (!rpc::CheckSocketPath(folder + name).ok()) {
    folder = "/tmp/csi-shim-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) {
      return os::Error("no short path for the plugin's socket, so give --upstream: " + folder);
    }
    folders_.push_back(folder);
  }
  files_.push_back(folder + name);
  unlink(files_.back().c_str());
  return files_.back();
}

}  // namespace shim::serve
