#pragma once

#include <functional>
#include <memory>

#include "core/core.h"
#include "core/ports/plugin.h"
#include "lib/loop/loop.h"
#include "proxy/admin/messages.h"
#include "proxy/config/settings.h"
#include "proxy/trace/writer.h"

namespace shim::admin {

// The parts of the running shim that the admin service reads. All of it must outlive the server.
struct Subject {
  const config::Settings& settings;
  loop::Loop& loop;
  std::optional<core::Core>& core;  // Empty until the plugin has answered.
  core::Plugin& plugin;
  core::Host& host;
  trace::Writer& trace;
  // These two are asked on the loop.
  std::function<bool()> engine_has_called;  // With any call at all.
  core::Core::Annotate annotate;            // As the core has it.
};

api::Offers OffersOf(const core::PluginFacts& facts, const core::Policy& policy);

// Serves proto/admin.proto in the state folder, to the folder's owner only. It never stops a shim
// from starting: while the folder takes no socket, it says so in the trace and keeps trying.
// Destroy it once the loop has stopped.
class Server {
 public:
  explicit Server(Subject subject);
  ~Server();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace shim::admin
