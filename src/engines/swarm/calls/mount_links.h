#pragma once

#include <array>

#include "core/ledger/ledger.h"

namespace shim::swarm {

// Where Swarm has a managed plugin publish.
inline constexpr char kPublishedFolder[] = "/data/published/";

// Docker unmounts a plugin's volumes when it disables the plugin, and Swarm goes on giving their
// paths to new containers. A mount point would then be an empty folder on the root disk. So the
// plugin publishes at BASE/.ID/ID, in a tmpfs, and Swarm's path BASE/ID is only a link to that. The
// link dangles once the tmpfs is unmounted, and Docker starts no container with such a path.
struct MountLinks {
  // These take Swarm's path, and give the one for the plugin. They are the same where no link can
  // be made, and for a volume that is published at Swarm's path already.
  async::Task<std::string> Make(std::string volume_id, std::string path) const;
  async::Task<std::string> Follow(std::string volume_id, std::string path) const;
  async::Task<> Remove(std::string path) const;
  // Both paths at which the plugin may have published that record.
  static std::array<std::string, 2> PathsOf(const std::string& record);

  core::Host& host;
  const core::Ledger& ledger;
};

}  // namespace shim::swarm
