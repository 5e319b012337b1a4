#pragma once

#include "core/rules/stage.h"

namespace shim::core {

// The operator's `release`: undoes, in CSI's order, what the engine's rules clear.
struct ReleaseRule {
  async::Task<ReleaseResult> Release(ReleaseOrder order) const;

  Host& host;
  Ledger& ledger;
  OperationTable& operations;
  const CallHistory& history;
  PluginCaller& caller;
  StageRule& stages;
  const std::unique_ptr<Engine>& engine;
};

}  // namespace shim::core
