#pragma once

#include "lib/rpc/incoming.h"
#include "lib/rpc/upstream.h"

namespace shim::rpc {

// A request of this size or less is kept while it is passed on, to say what the call was about.
inline constexpr size_t kMaxKeptBytes = 1 << 20;

using Relayed = std::function<void(const std::string& first_message, const Status&)>;

// Joins two calls of any shape, one message at a time each way, so that a slow reader slows the
// writer. Everything happens on the shared queue's thread.
void Relay(const std::shared_ptr<Incoming>& caller, const Upstream::Outgoing& callee, Relayed done);

}  // namespace shim::rpc
