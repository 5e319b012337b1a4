#pragma once

#include "core/model/advice.h"
#include "core/model/notice.h"
#include "core/model/records.h"
#include "core/model/usage.h"
#include "core/model/waits.h"

// What the operator's commands learn from a running core.
namespace shim::core {

struct User {
  std::string name;   // A task or allocation, as the operator knows it.
  std::string node;   // Its host's name.
  std::string state;  // The engine's word, which is "running" while it runs.
  std::optional<absl::Time> since;
  std::string remedy;  // How to make it let go of the volume.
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
  int64_t size = 0;                    // Of its disk, if the engine or the shim knows.
  std::optional<Usage> usage;          // From a node that has it mounted.
  std::string usage_node;              // As NodeReport::engine_id. Empty for this node.
  std::vector<std::string> other_ids;  // Of the engine's further records of the same disk.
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
  bool standalone = false;            // Docker without a swarm.
  std::vector<Wait> waits;            // The longest first.
  std::vector<FailingCall> failures;
  std::vector<VolumeReport> uncreated;  // Known to the engine, and without an ID so far.
  Advice advice;
  std::vector<Remark> remarks;
  std::string shim_version;
  // Of those that are whole, by the volume's ID.
  std::map<std::string, absl::Time> last_snapshots;
  std::map<std::string, absl::Time> last_backups;
};

}  // namespace shim::core
