#pragma once

#include "core/calls/plugin_caller.h"

namespace shim::core {

// One name makes one volume, even with a plugin that would make a second, and no two names share
// one.
struct CreateRule {
  async::Task<Answer> Create(Operation& operation, Request request) const;

  Plugin& plugin;
  const Policy& policy;
  Ledger& ledger;
  CallHistory& history;
  const Tracer& tracer;
  PluginCaller& caller;
  const std::unique_ptr<Engine>& engine;

  mutable std::map<std::string, Context> copying;  // By name: the options of the copies under way.
  // By names-are-shared: the storage's disks before a create of that name whose outcome is open.
  mutable std::map<std::string, std::set<std::string>> older_disks;
};

}  // namespace shim::core
