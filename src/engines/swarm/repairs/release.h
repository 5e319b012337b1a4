#pragma once

#include "core/services.h"
#include "engines/swarm/calls/guard.h"
#include "engines/swarm/watcher.h"

// The operator's `release`, where the Docker API is at hand.
namespace shim::swarm {

async::Task<absl::StatusOr<core::ReleasePlan>> PlanRelease(const core::Ledger& ledger,
                                                           Watcher& watcher, const Guard& guard,
                                                           core::ReleaseRequest release);

// The record and its node, if the operator names one that is listed, is down and still has the
// volume. It then leaves that node by a failover.
std::pair<const Volume*, const Node*> FailoverNamed(const ClusterView& view,
                                                    const core::ReleaseRequest& release);
// Stores the operator's word, for the leader to act on.
async::Task<absl::Status> AskForFailover(const core::Ledger& ledger, Watcher& watcher,
                                         core::ReleaseRequest release);

// The CSI ID of the node that the operator means by a name or either ID.
std::string GoneCsiNode(const core::Ledger& ledger, const ClusterView& view,
                        const core::ReleaseRequest& release);

}  // namespace shim::swarm
