#pragma once

namespace shim::core {

// Where a node stands, under any engine.
enum class Presence {
  kUp,
  // The engine does not hear from it. It may still be writing, so it keeps each of its volumes
  // until a Failover has the proof that it cannot.
  kAway,
  kGone,  // The engine no longer lists it, so it is taken to write no more.
};

}  // namespace shim::core
