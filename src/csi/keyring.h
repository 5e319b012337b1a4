#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>

#include <array>
#include <list>
#include <mutex>
#include <vector>

#include "config/secrets.h"
#include "csi/scrub.h"

namespace shim::csi {

inline constexpr size_t kMaxKeyringBytes = 32 << 20;

// The secrets that the shim knows: the operator's file, and what calls have carried. Those are in
// memory only, and the volumes that were called longest ago make room. Safe on any thread.
class Keyring {
 public:
  explicit Keyring(std::string secrets_file) : path_(std::move(secrets_file)) {}

  // `volume_id` may be empty.
  void Remember(const std::string& volume_id, const core::Context& secrets, const Hidden& hidden);
  void Forget(const std::string& volume_id);
  core::Context LastSeen(const std::string& volume_id);

  // These read the file again if it has changed. One that has gone bad leaves the last good one.
  core::Context FromFile(const std::vector<std::string>& names);
  bool FileNamesVolumes();
  absl::Status FileHealth();

  // Adds what is known of the volume, the file's secrets, and the latest of any call.
  void AddHidden(const std::string& volume_id, Hidden& hidden);

 private:
  struct Seen {
    std::string volume_id;
    core::Context secrets;
    Hidden hidden;
    size_t bytes = 0;
  };

  void Drop(const std::string& volume_id);
  void Refresh();

  const std::string path_;
  std::mutex mutex_;
  std::list<Seen> seen_;  // The latest first.
  absl::flat_hash_map<std::string, std::list<Seen>::iterator> by_volume_;
  size_t bytes_ = 0;
  std::list<core::Context> latest_;

  config::Secrets file_;
  std::array<int64_t, 4> file_version_{-1};
  absl::Status file_health_;
};

}  // namespace shim::csi
