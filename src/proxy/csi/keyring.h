#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>

#include <list>
#include <mutex>
#include <vector>

#include "proxy/config/secrets.h"
#include "proxy/csi/scrub.h"
#include "proxy/csi/secrets_file.h"

namespace shim::csi {

inline constexpr size_t kMaxKeyringBytes = 32 << 20;

// The secrets that the shim knows: the operator's file, and what calls have carried. Those are in
// memory only, and the volumes that were called longest ago make room. Safe on any thread.
class Keyring {
 public:
  explicit Keyring(std::string secrets_file) : file_(std::move(secrets_file)) {}

  // `volume_id` may be empty.
  void Remember(const std::string& volume_id, const core::Context& secrets, const Hidden& hidden);
  void Forget(const std::string& volume_id);
  core::Context LastSeen(const std::string& volume_id);

  core::Context FromFile(const std::vector<std::string>& names) const {
    return file_.contents()->For(names).secrets.value_or(core::Context());
  }
  std::shared_ptr<const config::Secrets> File() const { return file_.contents(); }
  bool FileNamesVolumes() const { return !file_.contents()->volumes.empty(); }
  absl::Status FileHealth() const { return file_.health(); }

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

  const SecretsFile file_;
  std::mutex mutex_;
  std::list<Seen> seen_;  // The latest first.
  absl::flat_hash_map<std::string, std::list<Seen>::iterator> by_volume_;
  size_t bytes_ = 0;
  std::list<core::Context> latest_;
};

}  // namespace shim::csi
