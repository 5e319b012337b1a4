#pragma once

#include "engines/nomad/node/node_calls.h"
#include "engines/nomad/state/link.h"

namespace shim::nomad {

// Unmounts what an allocation on this node has left behind. Nomad does not call a plugin that it
// has told to stop, and forgets a failed unmount when its client restarts.
class Unmounter {
 public:
  Unmounter(Link& link, const core::Services& core, const NodeCalls& node_calls)
      : link_(link), core_(core), node_calls_(node_calls) {}

  // Once, at the start. It needs no API.
  async::Task<> UnpublishLostMounts();
  // Asks Nomad only if something is published. `at_once` does not give Nomad the first go.
  async::Task<absl::Status> Pass(bool at_once);

  // A publish is waiting for Nomad's own unmount.
  bool HasSuspects() const { return !suspects_.empty(); }
  // The ledger has also taken in the mounts that are older than it.
  bool HasAdopted() const { return adopted_; }

 private:
  using Allocations = std::map<std::string, Allocation>;
  struct Suspect {
    absl::Time since;
    bool by_client = false;  // Its client has said that it ended, so it writes no more.
  };

  async::Task<absl::Status> Adopt(std::vector<std::string> paths, const core::MountTable& table,
                                  const Allocations& allocations, absl::Time asked);
  async::Task<bool> IsWrittenOff(std::string volume_id);
  async::Task<> Unmount(std::string volume_id, std::string path, core::Reason why,
                        absl::Time asked);

  Link& link_;
  const core::Services& core_;
  const NodeCalls& node_calls_;
  std::map<std::string, Suspect> suspects_;  // By path.
  std::set<std::string> unmounting_;         // Likewise.
  bool adopted_ = false;
};

}  // namespace shim::nomad
