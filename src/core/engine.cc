#include "core/engine.h"

#include "core/attaching.h"
#include "core/creating.h"
#include "core/staging.h"

namespace shim::core {

flow::Task<std::optional<Answer>> Engine::Screen(const Request& /*request*/) {
  co_return std::nullopt;
}

flow::Task<Answer> Engine::Carry(Turn& turn, Request request) {
  switch (request.method) {
    case Method::kCreate:
      co_return co_await Create(steward_, turn, request);
    case Method::kDelete:
      co_return co_await Delete(steward_, turn, request);
    case Method::kDetach:
      co_return co_await Detach(steward_, turn, request);
    case Method::kUnstage:
      co_return co_await Unstage(steward_, turn, request);
    case Method::kPublish:
      co_return co_await Publish(steward_, turn, request);
    case Method::kUnpublish:
      co_return co_await Unpublish(steward_, turn, request);
    default:
      co_return co_await steward_.Send(turn, request);
  }
}

flow::Task<absl::Status> Engine::TakeLease(Turn& /*turn*/, const Request& /*request*/) {
  co_return absl::OkStatus();
}

flow::Task<absl::Status> Engine::Unattached(std::string volume_id, std::string node_id) {
  const Step* step = steward_.book.Find(volume_id, State::kAttached, node_id);
  if (step != nullptr && step->undone) co_return absl::OkStatus();
  co_return absl::FailedPreconditionError("the engine has not asked for a detach");
}

// With no engine to ask, only this node's mounts can be checked.
flow::Task<absl::StatusOr<Clearance>> Engine::Clear(ReleaseOrder order) {
  const absl::StatusOr<std::string> here = co_await steward_.world.plugin.NodeId();
  if (!order.node_gone.empty() && order.node_gone != here.value_or("")) {
    co_return Clearance{.nodes = {order.node_gone}};
  }
  Clearance clearance = {.stages = true};
  for (const Step& step : steward_.book.Steps(order.volume_id, State::kAttached)) {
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

flow::Task<absl::Status> Engine::Released(ReleaseOrder /*order*/) { co_return absl::OkStatus(); }

}  // namespace shim::core
