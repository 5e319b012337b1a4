#pragma once

#include "lib/async/executor.h"

// All that the core can do to the world. No method of a port blocks or calls back into the core:
// each starts the work and returns. `serve` implements them with gRPC, SQLite and files; the
// simulator with models.
namespace shim::core {

class Plugin;
class Host;
class LedgerStorage;
class Trace;
class FenceService;

struct World {
  async::Executor& executor;
  Plugin& plugin;
  Host& host;
  LedgerStorage& storage;
  Trace& trace;
  FenceService& fence_service;
};

}  // namespace shim::core
