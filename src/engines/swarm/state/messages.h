#pragma once

#include <absl/strings/str_cat.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/model/notice.h"
#include "core/model/step.h"
#include "core/model/usage.h"
#include "core/model/waits.h"

// What the shims of a swarm tell each other, through a query.
namespace shim::swarm {

// The leader's word that a node may mount a volume. See sharing/grants.h.
struct Grant {
  // "TERM.TIME", with the term of ClusterView. The time only tells two grants apart.
  std::string token;
  // Of the attach that the leader has made, where Swarm has skipped its own.
  std::optional<core::Context> publish_context;

  static std::string Token(int64_t term, absl::Time now) {
    return absl::StrCat(term, ".", absl::ToUnixMicros(now));
  }
  int64_t term() const { return std::strtoll(token.c_str(), nullptr, 10); }
  bool operator==(const Grant&) const = default;
};

// A disk that has grown. See sizes.h.
struct Growth {
  int64_t size = 0;
  bool block = false;

  bool operator==(const Growth&) const = default;
};

// Why a node is not given a named volume.
struct Refusal {
  std::string text;
  bool at_once = false;  // Its task is on the wrong node, and should fail rather than wait.

  bool operator==(const Refusal&) const = default;
};

// What the leader asks of a node.
struct Requests {
  std::map<std::string, Grant> grants;             // By Swarm's ID of the volume.
  std::set<std::string> tasks_to_stop;             // See sharing/evictions.h.
  std::set<std::string> unreported;                // CSI IDs. See repairs/reconnect.h.
  std::map<std::string, Growth> sizes;             // By CSI ID.
  std::map<std::string, std::string> old_records;  // With their CSI IDs. See failover/old_mounts.h.
  std::set<std::string> writers;                   // Tasks. See named/holders.h.
  std::map<std::string, Refusal> refusals;         // By the volume's name.

  bool operator==(const Requests&) const = default;
};
using RequestsByNode = std::map<std::string, Requests>;

struct VolumeAnswer {
  std::string id;                 // The plugin's.
  std::vector<core::Step> steps;  // Its stages and publishes.
  std::vector<core::SickMount> sick_mounts;
  std::string last_error;
  absl::Time last_error_time;
  std::optional<core::Usage> usage;
  int64_t grown_to = 0;  // The size in its Requests, once its file system has that.

  bool operator==(const VolumeAnswer&) const = default;
};

// What a node's shim tells the managers.
struct NodeAnswer {
  std::vector<core::FailingCall> failing;
  std::vector<core::FailingCall> slow;  // Under way. `error` says what each waits for.
  std::string version;
  std::optional<core::Segments> topology;  // Unset until its plugin has said.
  std::vector<VolumeAnswer> volumes;
  std::vector<core::Notice> notices;
  std::set<std::string> dropped;  // The old records of which it has no mount any more.
  // CSI IDs of unreported unmounts that a reconnect has repeated. See repairs/reconnect.h.
  std::set<std::string> unmounted;

  bool operator==(const NodeAnswer&) const = default;
};

}  // namespace shim::swarm
