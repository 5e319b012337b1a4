#include "engines/swarm/cluster.h"

#include <algorithm>

namespace shim::swarm {

bool Container::Uses(const std::string& volume_id) const {
  return std::find(volume_ids.begin(), volume_ids.end(), volume_id) != volume_ids.end();
}

const Publication* Volume::On(const std::string& node_id) const {
  for (const Publication& publication : publications) {
    if (publication.node_id == node_id) return &publication;
  }
  return nullptr;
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
