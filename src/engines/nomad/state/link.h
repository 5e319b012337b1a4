#pragma once

#include "core/services.h"
#include "engines/nomad/state/deployment.h"
#include "engines/nomad/state/names.h"
#include "engines/nomad/state/variables.h"

namespace shim::nomad {

// What the API is needed for. Each can fail by itself, for want of a right.
enum class Need { kWatching, kLeases, kRecords, kMounts, kWaits, kRepairs, kEvaluating };

// What all of Nomad's rules share: the way to the API, and how well that has been working.
class Link {
 public:
  Link(const core::Services& core, Api& nomad, Deployment where);

  absl::Time Now() const { return executor.Now(); }
  void Spawn(async::Task<> task) const { executor.Spawn(std::move(task)); }
  Paths paths() const { return Paths(deployment.plugin); }
  // ABORTED unless the Variable still has the record's index.
  Reply<uint64_t> Write(const Attachment& record) const {
    return api.WriteVariable(paths().Attachment(record.volume_id, record.node), Encode(record),
                             record.index);
  }

  // Remembers how a call went, and traces the change. Losing a compare-and-set is no trouble.
  void Report(Need need, const absl::Status& status);
  absl::Status Trouble(Need need) const;
  std::vector<core::Notice> Notices() const;

  // Whether a mount or a detach that cannot be checked has to wait.
  bool Guards() const {
    return api.IsSetUp() &&
           (policy.hold_down_node_detach || policy.repairs.guard == core::Mode::kOn);
  }

  // The API hangs, so the engine's calls should not wait for it.
  bool IsStalled() const { return absl::IsDeadlineExceeded(Trouble(Need::kLeases)); }

  async::Executor& executor;
  const core::Policy& policy;
  core::Ledger& ledger;
  const core::OperationTable& operations;
  core::Tracer& tracer;
  const absl::Time started = Now();
  Api& api;
  Deployment deployment;
  std::string own_node_id;  // Empty until the API has told it.
  bool attaches = true;     // The plugin has an attach step.
  // The volumes with a claim that has outlasted more wakes than an unmount can.
  std::set<std::string> woken_in_vain;

 private:
  std::map<Need, absl::Status> troubles_;
};

}  // namespace shim::nomad
