#pragma once

#include <functional>

#include "lib/rpc/queue.h"

namespace shim::rpc {

// Sends one message and waits for one. `done` runs once, on the thread of the call's queue.
void Exchange(const CallHandle& call, const Metadata& metadata, std::optional<std::string> body,
              bool wait_for_ready, std::function<void(Response)> done);

}  // namespace shim::rpc
