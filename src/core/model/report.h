#pragma once

#include "core/model/advice.h"
#include "core/model/records.h"
#include "core/model/request.h"
#include "core/model/waits.h"
#include "core/ports.h"

// What the operator's commands learn from a running core.
namespace shim::core {

// Something that is off, degraded or withheld, and what the operator can do about it.
struct Notice {
  std::string topic;  // A fixed word, such as "ledger" or "engine-api".
  std::string text;
  std::string remedy;
  std::string host;      // Where to look next, if that is another host.
  bool problem = false;  // `doctor` fails on it. Any other is a warning.

  bool operator==(const Notice&) const = default;
};

// The engine has killed the plugin before it was healthy. `host` is where.
inline constexpr char kSlowStartTopic[] = "slow-start";
// The engine goes by the capabilities that the plugin had before it got the shim.
inline constexpr char kOldCapabilitiesTopic[] = "old-capabilities";

// What only `doctor` says, as no volume has come to harm yet.
struct Remark {
  Notice notice;
  bool warning = false;
};

struct User {
  std::string name;   // A task or allocation, as the operator knows it.
  std::string node;   // Its host's name.
  std::string state;  // The engine's word, which is "running" while it runs.
  std::optional<absl::Time> since;
  std::string remedy;  // How to make it let go of the volume.
};

// The engine's own record that a volume is on a node, or on its way to or from it.
struct Claim {
  enum class Phase { kAttaching, kInUse, kUnmounting, kDetaching };

  std::string node;  // As NodeReport::engine_id, also if the cluster no longer lists it.
  Phase phase = Phase::kInUse;
};

// A published volume that its containers cannot rely on.
struct SickMount {
  std::string path;
  std::string cause;  // "lost", "dead", "hung" or "abnormal".
  std::string text;
  std::string remedy;
  std::string node;  // As NodeReport::engine_id. Empty for this node.

  bool operator==(const SickMount&) const = default;
};

struct VolumeReport {
  Volume volume;
  std::string engine_name;  // The name in Swarm or Nomad, where the engine's API told it.
  std::string engine_id;    // Swarm's ID, or Nomad's "ID@namespace".
  std::vector<User> users;
  std::string last_error;
  absl::Time last_error_time;
  std::vector<Notice> outlook;  // What the shim will do and when, or what stops it.
  bool stuck = false;           // Unused, and still held longer than a release should take.
  std::vector<Claim> claims;
  std::vector<SickMount> sick_mounts;
  // The stages and publishes that other nodes have told of, by NodeReport::engine_id.
  std::map<std::string, std::vector<Step>> steps_elsewhere;
  int64_t size = 0;            // Of its disk, if the engine or the shim knows.
  std::optional<Usage> usage;  // From a node that has it mounted.
  std::string usage_node;      // As NodeReport::engine_id. Empty for this node.
};

struct CallReport {
  Method method = Method::kCreate;
  std::string volume_id;
  std::string name;
  std::string node_id;
  Origin origin = Origin::kEngine;
  absl::Time since;
  int callers = 0;
  std::string waits_for;  // "the plugin", "its node's lease", and so on.
};

struct NodeReport {
  std::string engine_id;
  std::string name;
  std::string csi_id;  // Empty if the node does not run the plugin.
  bool up = false;
  bool controller = false;  // The engine may call the controller service there.
  bool self = false;

  // After a survey.
  std::string shim_version;
  std::string topology;
  std::string unanswered;  // Why its shim has not told all that it knows: "down", and so on.
};

struct Report {
  absl::Time now;
  std::string engine;  // "swarm", "nomad" or "none".
  std::string engine_version;
  std::string driver;         // The plugin's name in Swarm, or its ID in Nomad.
  bool sees_cluster = false;  // `nodes`, users and claims cover the whole cluster, and are fresh.
  std::vector<NodeReport> nodes;
  std::vector<VolumeReport> volumes;  // By ID.
  std::vector<CallReport> calls;
  std::vector<Creation> orphans;
  std::vector<Notice> notices;

  std::optional<absl::Time> seen;     // When the engine was asked for what this tells of it.
  std::vector<std::string> managers;  // On a Swarm worker: the hosts that do see the cluster.
  std::optional<bool> attaches;       // Where the engine knows, as the controller runs elsewhere.
  bool node_only = false;             // A Nomad node plugin, which never asks the API.
  std::vector<Wait> waits;            // The longest first.
  std::vector<FailingCall> failures;
  std::vector<VolumeReport> uncreated;  // Known to the engine, and without an ID so far.
  Advice advice;
  std::vector<Remark> remarks;
  std::string shim_version;
};

struct ReleaseRequest {
  std::string volume_id;
  std::string node_gone;  // The operator's word that this node is gone: a name or either ID.
  bool dry_run = false;
};

struct ReleaseResult {
  std::vector<std::string> steps;  // In words: what was done, or in a dry run would be.
  absl::Status status;             // Why it stopped, naming the user if there is one.
};

}  // namespace shim::core
