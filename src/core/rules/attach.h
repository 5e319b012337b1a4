#pragma once

#include "core/rules/stage.h"

namespace shim::core {

// What has to happen around a detach: this node's stages go first, and a lost attach must not land
// after it. Whether the detach is sent at all is up to DetachGate.
struct AttachRule {
  // The engine's detach.
  async::Task<Answer> Detach(Operation& operation, Request request) const;
  // The shim's own, in an operation of its own.
  async::Task<Answer> DetachUnused(std::string volume_id, std::string node_id, Reason why) const;
  // Detaches again wherever an attach that was lost may have landed after its detach.
  async::Task<> RepeatDetaches(std::string volume_id) const;

  Plugin& plugin;
  const Policy& policy;
  const Ledger& ledger;
  OperationTable& operations;
  const CallHistory& history;
  Tracer& tracer;
  PluginCaller& caller;
  StageRule& stages;
  const std::unique_ptr<Engine>& engine;
};

}  // namespace shim::core
