#pragma once

#include <absl/time/time.h>

#include <string>

namespace shim::bench {

// Attaches to a node whose ID starts like this take that long.
inline constexpr char kSlowNode[] = "slow";
inline constexpr absl::Duration kSlowAttach = absl::Milliseconds(100);

// A plugin that does no work, so that what is measured is the way to it. It never returns.
[[noreturn]] void ServeIdlePlugin(const std::string& socket);

}  // namespace shim::bench
