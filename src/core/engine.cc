#include "core/engine.h"

#include "core/rules/attach.h"
#include "core/rules/create.h"
#include "core/rules/stage.h"

namespace shim::core {

async::Task<std::optional<Answer>> Engine::Screen(const Request& /*request*/) {
  co_return std::nullopt;
}

async::Task<Answer> Engine::Carry(Operation& operation, Request request) {
  switch (request.method) {
    case Method::kCreate:
      co_return co_await Create(steward_, operation, request);
    case Method::kDelete:
      co_return co_await Delete(steward_, operation, request);
    case Method::kDetach:
      co_return co_await Detach(steward_, operation, request);
    case Method::kUnstage:
      co_return co_await Unstage(steward_, operation, request);
    case Method::kPublish:
      co_return co_await Publish(steward_, operation, request);
    case Method::kUnpublish:
      co_return co_await Unpublish(steward_, operation, request);
    default:
      co_return co_await steward_.Send(operation, request);
  }
}

async::Task<absl::Status> Engine::TakeLease(Operation& /*turn*/, const Request& /*request*/) {
  co_return absl::OkStatus();
}

async::Task<absl::Status> Engine::Unattached(std::string volume_id, std::string node_id) {
  const Step* step = steward_.ledger.Find(volume_id, State::kAttached, node_id);
  if (step != nullptr && step->undone) co_return absl::OkStatus();
  co_return absl::FailedPreconditionError("the engine has not asked for a detach");
}

async::Task<std::string> Engine::OtherNameOf(std::string volume_id, std::string name) {
  const Volume* volume = steward_.ledger.Find(volume_id);
  co_return volume == nullptr || volume->name == name ? "" : volume->name;
}

// With no engine to ask, only this node's mounts can be checked.
async::Task<absl::StatusOr<Clearance>> Engine::Clear(ReleaseOrder order) {
  const absl::StatusOr<std::string> here = co_await steward_.world.plugin.NodeId();
  if (!order.node_gone.empty() && order.node_gone != here.value_or("")) {
    co_return Clearance{.nodes = {order.node_gone}};
  }
  Clearance clearance = {.stages = true};
  for (const Step& step : steward_.ledger.Steps(order.volume_id, State::kAttached)) {
    if (!step.undone && step.place != here.value_or("")) {
      co_return absl::FailedPreconditionError(
          "it is attached to node " + step.place +
          ", and nothing here can tell whether it is used there; if that node is gone for good, "
          "add --node-gone " +
          step.place);
    }
    clearance.nodes.push_back(step.place);
  }
  co_return clearance;
}

async::Task<absl::Status> Engine::Released(ReleaseOrder /*order*/) { co_return absl::OkStatus(); }

}  // namespace shim::core
