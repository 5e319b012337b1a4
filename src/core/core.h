#pragma once

#include <functional>
#include <memory>

#include "core/calls/dispatcher.h"
#include "core/model/policy.h"
#include "core/services.h"

namespace shim::core {

// Every decision of the shim. It lives on the executor's thread, and its owner runs the executor
// after calling in. Destroying it stops the executor.
class Core {
 public:
  // Adds to a report what only the process around the core knows.
  using Annotate = std::function<void(Report&)>;

  Core(const World& world, const Policy& policy, const EngineFactory& engine,
       Annotate annotate = nullptr);
  ~Core();

  // A changing call from the engine. `reply` is called once, unless the caller leaves first.
  CallerId Accept(Request request, std::function<void(const Answer&)> reply);
  void CallerLeft(CallerId caller);
  async::Future<absl::StatusOr<DriverReply>> ServeDriver(DriverCall call);

  // The connection to the plugin broke, so it may have lost what it said before.
  void PluginLost();
  // The engine asked for the controller's capabilities.
  void ControllerConnected();
  // Whether to tell the engine that a plugin attaches although it does not. Fixed for good.
  bool ClaimsAttach() const;

  // Starts no more work of its own, and resolves when calls have ended and the ledger is written.
  // New calls are served until then: an engine's rules may ask for that while its node drains.
  async::Future<> Finish();

  Standing standing() const;
  // Afterwards, Describe has fresh usage, and includes for a few seconds what the other nodes know.
  async::Future<> Survey();
  // `volume_id` narrows the volumes to one.
  Report Describe(const std::string& volume_id = "") const;
  // What else a volume is called: its IDs and names in the engine, and the name it was created
  // with.
  std::vector<std::string> NamesOf(const std::string& volume_id) const;

  async::Future<ReleaseResult> Release(ReleaseRequest release);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace shim::core
