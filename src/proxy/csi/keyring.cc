#include "proxy/csi/keyring.h"

namespace shim::csi {
namespace {

constexpr size_t kEntryOverhead = 128;
constexpr size_t kMaxBytesOfVolume = 256 << 10;
constexpr size_t kLatestKept = 16;

size_t BytesOf(const core::Context& map) {
  size_t bytes = 0;
  for (const auto& [key, value] : map) bytes += key.size() + value.size() + kEntryOverhead;
  return bytes;
}

void HideAll(const config::VolumeSecrets& volume, Hidden& hidden) {
  if (volume.secrets) HideSecrets(*volume.secrets, hidden);
  if (!volume.mount_flags) return;
  for (const std::string& flag : *volume.mount_flags) HideMountFlag(flag, hidden);
}

}  // namespace

void Keyring::Remember(const std::string& volume_id, const core::Context& secrets,
                       const Hidden& hidden) {
  if (hidden.empty()) return;
  if (BytesOf(secrets) + BytesOf(hidden) > kMaxBytesOfVolume) {
    Hidden everything;
    HideEverything(everything);
    return Remember(volume_id, {}, everything);
  }
  const std::lock_guard lock(mutex_);
  if (!secrets.empty() && (latest_.empty() || latest_.front() != secrets)) {
    latest_.remove(secrets);
    latest_.push_front(secrets);
    if (latest_.size() > kLatestKept) latest_.pop_back();
  }
  if (volume_id.empty()) return;

  Seen seen{volume_id, secrets, hidden};
  if (const auto found = by_volume_.find(volume_id); found != by_volume_.end()) {
    Seen& before = *found->second;
    if (secrets.empty()) seen.secrets = std::move(before.secrets);
    if (before.bytes < kMaxBytesOfVolume) seen.hidden.merge(before.hidden);
    Drop(volume_id);
  }
  seen.bytes =
      2 * (volume_id.size() + kEntryOverhead) + BytesOf(seen.secrets) + BytesOf(seen.hidden);
  bytes_ += seen.bytes;
  seen_.push_front(std::move(seen));
  by_volume_[volume_id] = seen_.begin();
  while (bytes_ > kMaxKeyringBytes) Drop(seen_.back().volume_id);
}

void Keyring::Drop(const std::string& volume_id) {
  const auto entry = by_volume_.extract(volume_id);
  if (entry.empty()) return;
  bytes_ -= entry.mapped()->bytes;
  seen_.erase(entry.mapped());
}

void Keyring::Forget(const std::string& volume_id) {
  const std::lock_guard lock(mutex_);
  Drop(volume_id);
}

core::Context Keyring::LastSeen(const std::string& volume_id) {
  const std::lock_guard lock(mutex_);
  const auto found = by_volume_.find(volume_id);
  return found == by_volume_.end() ? core::Context() : found->second->secrets;
}

void Keyring::AddHidden(const std::string& volume_id, Hidden& hidden) {
  const std::lock_guard lock(mutex_);
  if (const auto found = by_volume_.find(volume_id); found != by_volume_.end()) {
    hidden.insert(found->second->hidden.begin(), found->second->hidden.end());
  }
  for (const core::Context& secrets : latest_) HideSecrets(secrets, hidden);
  const std::shared_ptr<const config::Secrets> file = file_.contents();
  HideAll(file->all, hidden);
  for (const auto& [name, volume] : file->volumes) HideAll(volume, hidden);
}

}  // namespace shim::csi
