#pragma once

#include "core/reconcile/mount_monitor.h"
#include "core/rules/stage.h"

namespace shim::core {

// Makes the report that the operator's commands show.
struct Status {
  // `volume_id` narrows the volumes to one, unless it is empty.
  Report Describe(const std::string& volume_id) const;
  // Without what the engine's rules add.
  Report DescribeLocal(const std::string& volume_id) const;

  const Policy& policy;
  const Ledger& ledger;
  const OperationTable& operations;
  const CallHistory& history;
  const StageRule& stages;
  const MountMonitor& mounts;
  const CrashGuard& crashes;
  const std::function<void(Report&)>& annotate;  // May be empty.
  const std::unique_ptr<Engine>& engine;
};

}  // namespace shim::core
