#pragma once

#include "core/rules/stage.h"

namespace shim::core {

// Makes the report that the operator's commands show.
struct Status {
  // `volume_id` narrows the volumes to one, unless it is empty.
  Report Describe(const std::string& volume_id) const;

  const Policy& policy;
  const Ledger& ledger;
  const OperationTable& operations;
  const CallHistory& history;
  const StageRule& stages;
  const Engine& engine;
};

}  // namespace shim::core
