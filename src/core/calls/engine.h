#pragma once

#include "core/calls/operation.h"
#include "core/model/advice.h"
#include "core/model/driver_call.h"
#include "core/model/folders.h"
#include "core/model/mounts.h"
#include "core/model/release.h"
#include "core/model/standing.h"

namespace shim::core {

struct Report;

// What never changes about an engine.
struct Traits {
  std::string name = "none";
  std::vector<PathLayout> layouts;
  // The engine spreads its calls over several controllers, so this one sees only part of them.
  bool several_controllers = false;
  // The engine may make only one controller call at a time. See Engine::Defer.
  bool defers = false;
  // The engine is told that the plugin attaches, even if it does not.
  bool claims_attach = false;
  // The engine asks for the plugin's capabilities only once, even if that fails. It may then be
  // told of more than the plugin has, and the shim answers for what is missing.
  bool asks_once = false;
  Advice advice;
};

// For Engine::Defer.
inline Answer TryAgain(Code code) {
  return Refusal(code,
                 "csi-shim: try again: this call is slow or waits its turn, and others go first");
}

// A detach that is about to be sent.
struct Detach {
  enum class Asker { kEngine, kShim, kOperator, kFailover };

  Asker asker = Asker::kEngine;
  std::string volume_id;
  std::string node_id;
  std::string node_gone;  // As in ReleaseRequest. A failover gives the engine's ID.
};

// What the operator's `release` may undo.
struct ReleasePlan {
  std::vector<std::string> nodes;  // Detach from these.
  bool stages = false;             // Unstage here, if nothing is published.
  bool publishes = false;          // Unpublish here first.
  std::vector<std::string> steps;  // What the engine's rules do besides, in words.
};

// All that the core asks of an engine's rules. An engine derives from GenericEngine, which has the
// defaults.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual const Traits& traits() const = 0;

  // May refuse a call without making it wait. Asked when its operation is ready, and on arrival if
  // that is earlier.
  virtual async::Task<std::optional<Answer>> Precheck(const Request& request) = 0;
  // Carries out a call whose operation is ready.
  virtual async::Task<Answer> Handle(Operation& operation, Request request) = 0;
  virtual async::Task<absl::StatusOr<DriverReply>> ServeDriver(DriverCall call) = 0;

  // Asked every few milliseconds while the caller of a controller call waits. An answer goes to
  // that caller alone. If the call has started or is `awaited`, it goes on, and its outcome is
  // kept.
  virtual std::optional<Answer> Defer(Operation& operation, absl::Duration waited) = 0;
  // Such a call has ended, with or without a caller.
  virtual void OnDeferredEnd(const Operation& operation) = 0;
  // The engine has asked again, and gets that outcome if this agrees.
  virtual async::Task<bool> MayReplay(const Request& request) = 0;

  // Around each attach and detach, the shim's own too, once no other is under way here for that
  // node. The first must end in bounded time, and early if the operation becomes unwanted.
  virtual async::Task<> TakeLease(Operation& operation, const Request& request) = 0;
  virtual void ReturnLease(const Request& request, const Answer& answer) = 0;

  // For DetachGate. A detach that the engine did not ask for needs fresh, positive evidence that
  // nothing on that node uses the volume.
  virtual async::Task<absl::Status> CheckDetach(const Operation& operation,
                                                const Detach& detach) = 0;
  // About a detach that has passed: the node's name, if it is known not to have unmounted the
  // volume.
  virtual std::optional<std::string> StillMountedOn(const Detach& detach) const = 0;
  // Whether evidence for a detach is to be had.
  virtual bool HasEvidence() const = 0;
  // Before each unstage that the core sends by itself. A container keeps its own copy of a mount
  // that is unpublished, so the mount table does not show every user.
  virtual async::Task<absl::Status> CheckUnstage(const Request& unstage) = 0;

  // The name of another volume that the engine has on that storage, or an empty one.
  virtual async::Task<absl::StatusOr<std::string>> OtherNameOf(std::string volume_id,
                                                               std::string name) = 0;
  // Of all volumes that exist.
  virtual async::Task<absl::StatusOr<NamedOptions>> OptionsInUse() = 0;
  // The engine's IDs and names of a volume, as far as they are at hand.
  virtual std::vector<std::string> NamesOf(const std::string& volume_id) const = 0;

  // The engine asked for the controller's capabilities.
  virtual void OnConnect() = 0;
  // After SIGTERM. Calls are served until this ends.
  virtual async::Task<> Finish() = 0;

  virtual Standing standing() const = 0;

  // Asks the other nodes' shims what they know, so that Describe has it for a few seconds. It ends
  // within seconds, whatever they do.
  virtual async::Task<> Survey() = 0;
  // Adds what the engine's API tells. `report.volumes` is sorted afterwards.
  virtual void Describe(Report& report) const = 0;
  // For `release`: what may be undone, or an error that names the volume's user.
  virtual async::Task<absl::StatusOr<ReleasePlan>> PlanRelease(ReleaseRequest release) = 0;
  // After those steps were undone, unless it is a dry run.
  virtual async::Task<absl::Status> Released(ReleaseRequest release) = 0;
};

}  // namespace shim::core
