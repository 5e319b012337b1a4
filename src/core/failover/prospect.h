#pragma once

#include "core/model/failover.h"
#include "core/model/notice.h"
#include "core/model/policy.h"

// When a volume is taken from a node that is down, and on what proof. Both engines go by this.
namespace shim::core {

// The proof that the shim can get by itself.
std::optional<Proof> OwnProof(const Policy& policy, bool plugin_attaches, bool single_node);

// What an engine knows of a node that is away, and of one volume that it has.
struct Outage {
  std::string node_name;
  // For how long this leader has known the engine to call it down. Unset if the engine does not.
  std::optional<absl::Duration> down_for;
  int nodes = 0;
  int nodes_away = 0;
  // The same machine may be up again as another node: one has the ID that a detach goes by.
  bool rejoined = false;
  bool awaited = false;    // It keeps a task from the volume.
  bool reachable = false;  // A node that is up can reach the volume.
  std::optional<Proof> own_proof;
  std::optional<absl::Duration> trusts_time_after;
  bool has_namesake = false;  // A node with its name is up, which a fence service might stop.
  bool needed = false;        // It acts for the cluster, or the quorum would end without it.
};

struct Prospect {
  std::optional<Proof> proof;  // Unset if no failover is in sight.
  absl::Duration due_in = absl::InfiniteDuration();
  Notice notice;  // For the operator. Its words do not change as time passes.

  bool due() const { return due_in <= absl::ZeroDuration(); }
};

// `open` is the failover that is stored for that volume and node, if there is one. The prospect is
// then that of its next attempt. `outage_id` is the node's present one, as in Failover.
Prospect ProspectOf(const Policy& policy, const Outage& outage, const Failover* open,
                    int64_t outage_id);

// How the operator says that a node will not write again.
std::string DeclareGone(const std::string& node_name);

}  // namespace shim::core
