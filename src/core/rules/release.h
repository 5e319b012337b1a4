#pragma once

#include "core/rules/stage.h"

namespace shim::core {

// The operator's `release`: undoes, in CSI's order, what the engine's rules allow.
struct ReleaseRule {
  async::Task<ReleaseResult> Release(ReleaseRequest release) const;

  Host& host;
  Ledger& ledger;
  OperationTable& operations;
  const CallHistory& history;
  PluginCaller& caller;
  StageRule& stages;
  const std::unique_ptr<Engine>& engine;
};

}  // namespace shim::core
