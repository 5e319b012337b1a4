#pragma once

#include "core/model/report.h"
#include "core/steward.h"

namespace shim::core {

struct Traits {
  std::string name = "none";
  // The engine spreads its calls over several controllers, so this one sees only part of them.
  bool several_controllers = false;
  // The engine is told that the plugin attaches, even if it does not.
  bool claims_attach = false;
  // The engine asks for the plugin's capabilities only once, even if that fails. It may then be
  // told of more than the plugin has, and the shim answers for what is missing.
  bool asks_once = false;
  // Unattached can say yes.
  bool vouches = true;
};

// What the operator's `release` may undo.
struct Clearance {
  std::vector<std::string> nodes;  // Detach from these.
  bool stages = false;             // Unstage here, if nothing is published.
  bool publishes = false;          // Unpublish here first.
  std::vector<std::string> steps;  // What the engine's rules do besides, in words.
};

// The rules that depend on the engine. This class stands for one of which nothing is known: it is
// the only caller, and means what it says.
class Engine {
 public:
  explicit Engine(Steward& steward) : steward_(steward) {}
  virtual ~Engine() = default;

  virtual Traits traits() const { return {}; }

  // May refuse a call without making it wait. Asked at its turn, and on arrival if that is earlier.
  virtual async::Task<std::optional<Answer>> Screen(const Request& request);

  // Carries out a call whose turn has come. An override adds to this one.
  virtual async::Task<Answer> Carry(Operation& operation, Request request);

  // Around each attach and detach, the shim's own too, once no other is under way here for that
  // node. The first must end in bounded time, and early if the turn becomes unwanted. An error
  // from it stops the call: what it learns under the lease is the last word.
  virtual async::Task<absl::Status> TakeLease(Operation& operation, const Request& request);
  virtual void ReturnLease(const Request& /*request*/, const Answer& /*answer*/) {}

  // OK only on fresh, positive evidence that the engine wants the volume off that node.
  virtual async::Task<absl::Status> Unattached(std::string volume_id, std::string node_id);

  // The name of another volume that the engine has on that storage, or an empty one.
  virtual async::Task<std::string> OtherNameOf(std::string volume_id, std::string name);

  // The engine asked for the controller's capabilities.
  virtual void Greeted() {}

  // After SIGTERM. Calls are served until this ends.
  virtual async::Task<> Finish() { co_return; }

  // Adds what the engine's API tells. `report.volumes` is sorted afterwards.
  virtual void Describe(Report& /*report*/) const {}

  // For `release`: what may be undone, or an error that names the volume's user.
  virtual async::Task<absl::StatusOr<Clearance>> Clear(ReleaseOrder order);
  // After those steps were undone, unless it is a dry run.
  virtual async::Task<absl::Status> Released(ReleaseOrder order);

 protected:
  Steward& steward() const { return steward_; }

 private:
  Steward& steward_;
};

}  // namespace shim::core
