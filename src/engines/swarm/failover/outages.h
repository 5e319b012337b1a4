#pragma once

#include "core/failover/prospect.h"
#include "core/ledger/ledger.h"
#include "core/model/report.h"
#include "engines/swarm/state/view.h"

// What the cluster shows of the volumes on nodes that are down.
namespace shim::swarm {

// The nodes that are away, and that Swarm has the volume on. Those that are fenced do not count.
std::vector<const Node*> AwayNodesOf(const ClusterView& view, const Volume& volume);

// Whether tasks on other nodes use it, and none waits for that node. A failover would then stop
// them for nothing.
bool IsBetterLeft(const ClusterView& view, const core::Ledger& ledger, const Volume& volume,
                  const Node& node);

core::Prospect ProspectOf(const ClusterView& view, const core::Ledger& ledger, const Volume& volume,
                          const Node& node);

// The one that is stored, or else a new one. Either is for the node's present outage.
core::Failover FailoverOf(const ClusterView& view, const core::Ledger& ledger, const Volume& volume,
                          const Node& node, core::Proof proof);

// Whether Swarm would let a task on that node have the volume without a call to the plugin, or
// counts one there. Only the node's return or a new record ends that.
bool IsBoundTo(const ClusterView& view, const Volume& volume, const std::string& node_id);

// Adds the failovers that were, and which volumes would have one.
void DescribeFailovers(const ClusterView& view, const core::Ledger& ledger, core::Report& report);

}  // namespace shim::swarm
