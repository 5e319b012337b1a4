#pragma once

#include "core/rules/attach.h"
#include "core/rules/create.h"

namespace shim::core {

class Fencer;
class MountMonitor;

// The parts of the core that an engine is built from. An engine hands each of its rules the ones
// that it needs.
struct Services {
  async::Executor& executor;
  Plugin& plugin;
  Host& host;
  const Policy& policy;
  Ledger& ledger;
  OperationTable& operations;
  CallHistory& history;
  Tracer& tracer;
  PluginCaller& caller;
  const CreateRule& creates;
  StageRule& stages;
  const AttachRule& attaches;
  // What this shim knows without the engine's API.
  std::function<Report()> local_report;
  MountMonitor& mounts;
  Fencer& fencer;
};

using EngineFactory = std::function<std::unique_ptr<Engine>(const Services&)>;

}  // namespace shim::core
