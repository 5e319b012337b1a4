#pragma once

#include <absl/time/time.h>

#include <optional>

namespace shim::core {

// Where a node stands, under any engine.
enum class Presence {
  kUp,
  kAway,  // The engine does not hear from it. It may still be writing, so it keeps its volumes.
  kGone,  // It is taken to write no more.
};

// What an engine tells of a node that it lists. One that it does not list is gone.
struct Contact {
  bool heard = false;
  std::optional<absl::Duration> down_for;  // Unset until the engine has given it up.
};

// `gone_after` is the operator's choice to trust time.
inline Presence PresenceOf(const Contact& contact, std::optional<absl::Duration> gone_after) {
  if (contact.heard) return Presence::kUp;
  return gone_after && contact.down_for >= gone_after ? Presence::kGone : Presence::kAway;
}

}  // namespace shim::core
