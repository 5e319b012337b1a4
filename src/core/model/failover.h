#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <map>
#include <string>

namespace shim::core {

// Why a node that has not let go of a volume is taken to write to it no more.
enum class Proof {
  kDetach,        // The plugin's detach has shut it out.
  kFenceService,  // The service at fence-url has said so.
  kOperator,      // The operator has said so.
  kTime,          // The operator has chosen to trust time.
};

std::string Name(Proof proof);

// One volume's way off a node that is down. It is kept in the engine's store from before the first
// step, so any leader can finish it, and for a week after the last, as the operator's record.
struct Failover {
  enum class State {
    kAsked,   // Nothing has been done.
    kBegun,   // The node may have been fenced, or have lost the volume.
    kFenced,  // The proof is at hand, and the volume is detached.
    kMoved,   // Another node may have it. This one has yet to drop its old mount.
    kOver,
  };

  std::string volume_id;
  std::string volume_name;
  std::string node_id;  // The engine's.
  std::string csi_node;
  std::string node_name;
  // The version of the engine's record of the node, which changes when that comes back.
  int64_t outage = 0;
  Proof proof = Proof::kOperator;
  absl::Time down_since;  // By the wall clock.
  std::string record;     // Under Swarm, the ID that the node knows the volume by.

  State state = State::kAsked;
  bool node_off = false;  // The fence service has confirmed it.
  std::string error;      // Of the last attempt.
  absl::Duration took;    // From `down_since` until it was moved.
  std::string name = NameFor(volume_id, node_id, outage);

  // Where it is stored. Both are unset until it is.
  std::string store_id;
  int64_t version = 0;

  static std::string NameFor(const std::string& volume_id, const std::string& node_id,
                             int64_t outage);
  // This one, for the outage and the proof of a new decision.
  Failover Renewed(const Failover& decided) const;
  bool fenced() const { return state >= State::kFenced; }
  bool under_way() const { return state == State::kBegun || state == State::kFenced; }
  bool over() const { return state == State::kOver; }
  bool HasExpired(absl::Time wall_clock) const {
    return over() && wall_clock - down_since - took > absl::Hours(7 * 24);
  }
  bool operator==(const Failover&) const = default;
};

// Both engines store these items. Their format is 1.
std::map<std::string, std::string> Encode(const Failover& failover);
absl::StatusOr<Failover> DecodeFailover(std::map<std::string, std::string> items);

}  // namespace shim::core
