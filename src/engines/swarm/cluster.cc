#include "engines/swarm/cluster.h"

#include <algorithm>

#include "base/places.h"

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

bool Volume::NeedsPermit(const Publication& there) const {
  return there.phase != Phase::kAttaching && !there.admitted && !there.declined &&
         context.contains(base::kExclusiveKey);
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
