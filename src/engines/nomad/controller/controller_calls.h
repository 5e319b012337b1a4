#pragma once

#include "engines/nomad/controller/guard.h"
#include "engines/nomad/failover/outages.h"

namespace shim::nomad {

// Nomad's attach. Most errors would fail the allocation, so a passing one is retried, and an
// attachment that is in the way and unused is undone.
async::Task<core::Answer> Attach(Link& link, Watcher& watcher, const core::AttachRule& attaches,
                                 core::Operation& operation, core::Request request);

// Nomad's detach.
async::Task<core::Answer> Detach(Link& link, Watcher& watcher, Guard& guard, const Outages& outages,
                                 const core::AttachRule& attaches, core::Operation& operation,
                                 core::Request request);

// The shim's own detach, as an operation of its own. The evidence is checked under the node's
// lease.
async::Task<absl::Status> DetachFrom(const core::AttachRule& attaches, std::string volume_id,
                                     std::string node, core::Reason why);

// Fits the node's standing.
core::Reason WhyDetach(const Membership& members, const Attachment& attachment);

}  // namespace shim::nomad
