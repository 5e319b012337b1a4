#pragma once

#include "core/rules/shared_disk.h"

namespace shim::core {

// One name makes one volume, even with a plugin that would make a second, and no two names share
// one.
struct CreateRule {
  async::Task<Answer> Create(Operation& operation, Request request) const;

  const Policy& policy;
  Ledger& ledger;
  CallHistory& history;
  const Tracer& tracer;
  PluginCaller& caller;
  SharedDiskGuard& guard;
  const std::unique_ptr<Engine>& engine;
};

}  // namespace shim::core
