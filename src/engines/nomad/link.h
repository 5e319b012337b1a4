#pragma once

#include "core/steward.h"
#include "engines/nomad/deployment.h"
#include "engines/nomad/names.h"

namespace shim::nomad {

// What the API is needed for. Each can fail by itself, for want of a right.
enum class Need { kWatching, kLeases, kNotes, kRepairs, kEvaluating };

// What all of Nomad's rules share: the way to the API, and how well that has been working.
class Link {
 public:
  Link(core::Steward& core, Api& nomad, Deployment where)
      : steward(core), api(nomad), deployment(std::move(where)) {}

  absl::Time Now() const { return steward.Now(); }
  void Spawn(async::Task<> task) const { steward.world.executor.Spawn(std::move(task)); }
  Paths paths() const { return Paths(deployment.plugin); }

  // Notes how a call went, and traces the change. Losing a compare-and-set is no trouble.
  void Report(Need need, const absl::Status& status);
  absl::Status Trouble(Need need) const;
  std::vector<core::Notice> Notices() const;

  // The API hangs, so the engine's calls should not wait for it.
  bool IsStalled() const { return absl::IsDeadlineExceeded(Trouble(Need::kLeases)); }

  core::Steward& steward;
  Api& api;
  Deployment deployment;
  std::string own_node_id;  // Empty until the API has told it.
  bool attaches = true;     // The plugin has an attach step.

 private:
  std::map<Need, absl::Status> troubles_;
};

}  // namespace shim::nomad
