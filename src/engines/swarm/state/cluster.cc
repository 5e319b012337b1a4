#include "engines/swarm/state/cluster.h"

#include <algorithm>
#include <array>

namespace shim::swarm {
namespace {

constexpr std::array<std::string_view, 4> kSharingWords = {"none", "readonly", "onewriter", "all"};

}  // namespace

std::string SharingWord(Sharing sharing) {
  return std::string(kSharingWords.at(static_cast<size_t>(sharing)));
}

std::optional<Sharing> SharingCalled(const std::string& word) {
  const auto* found = std::ranges::find(kSharingWords, word);
  if (found == kSharingWords.end()) return std::nullopt;
  return static_cast<Sharing>(found - kSharingWords.begin());
}

bool Container::Uses(const std::string& volume_id) const {
  return std::find(volume_ids.begin(), volume_ids.end(), volume_id) != volume_ids.end();
}

const Publication* Volume::On(const std::string& node_id) const {
  for (const Publication& publication : publications) {
    if (publication.node_id == node_id) return &publication;
  }
  return nullptr;
}

std::string SentinelName(const std::string& driver, const SecretIds& secrets) {
  std::string text = driver;
  for (const auto& [key, id] : secrets) text.append(key).append("=").append(id).append("\n");
  return kSentinelPrefix + std::to_string(std::hash<std::string>()(text));
}

std::string Name(VolumeSnapshot::State state) {
  constexpr std::array kWords = {"taking", "ready", "failed"};
  return kWords.at(static_cast<size_t>(state));
}

core::Access Volume::access() const {
  using core::Access;
  if (sharing == Sharing::kReadOnly) {
    return single_node ? Access::kSingleNodeReader : Access::kMultiNodeReader;
  }
  if (single_node) return Access::kSingleNodeWriter;
  return sharing == Sharing::kAll ? Access::kMultiNodeMultiWriter : Access::kMultiNodeSingleWriter;
}

}  // namespace shim::swarm
