#include "engines/nomad/mount_guard.h"

#include <algorithm>

#include "engines/nomad/evidence.h"

namespace shim::nomad {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(200);
constexpr absl::Duration kLongestPause = absl::Seconds(2);

bool IsMount(const core::Step& step) {
  return step.level >= core::Level::kStaged && step.state == core::StepState::kHeld;
}

// Its name, or an empty one. A node that is down counts only if the operator wants that.
async::Task<absl::StatusOr<std::string>> OtherNodeWith(Link& link, std::string volume_id) {
  const auto notes = co_await link.api.Variables(link.paths().Mounts());
  if (!notes.ok()) co_return notes.status();
  for (const auto& [path, index] : *notes) {
    if (!path.ends_with("/" + Key(volume_id))) continue;
    const Block at_once;
    const auto read = co_await link.api.ReadVariable(path, at_once);
    if (!read.ok()) co_return read.status();
    const absl::StatusOr<Mount> mount = DecodeMount(*read);
    if (!mount.ok() || mount->node_id == link.own_node_id) continue;
    const auto node = co_await link.api.ReadNode(mount->node_id, link.deployment.plugin, at_once);
    if (!node.ok()) co_return node.status();
    if (node->has_value() &&
        ((*node)->status == Node::Status::kReady || link.policy.hold_down_node_detach)) {
      co_return (*node)->name;
    }
  }
  co_return "";
}

}  // namespace

async::Task<absl::Status> AwaitOtherNodes(Link& link, const core::Ledger& ledger,
                                          core::Operation& operation) {
  const std::string& id = operation.request.volume_id;
  const core::Volume* here = ledger.Find(id);
  if (!core::IsSingleNode(operation.request.access) || link.own_node_id.empty() ||
      link.policy.repairs.guard == core::Mode::kOff ||
      (here != nullptr && std::ranges::any_of(here->steps, IsMount))) {
    co_return absl::OkStatus();
  }
  bool held = false;
  absl::Duration pause;
  core::Reason why;
  do {
    const absl::StatusOr<std::string> other = co_await OtherNodeWith(link, id);
    // A node that loses the API while it waits may be cut off, and its allocation replaced by now.
    if (other.ok() ? other->empty() : !held) co_return absl::OkStatus();
    if (other.ok()) {
      held = true;
      why = {"guard", "not mounted while node " + *other + " still has it mounted"};
      operation.waits_for = "node " + *other + " to unmount it";
    }
    if (!link.tracer.Permits(link.policy.repairs.guard, id, why)) co_return absl::OkStatus();
    link.tracer.Kept(id, why);
    pause = core::Doubled(pause, kFirstPause, kLongestPause);
    co_await async::Sleep(pause);
  } while (!operation.callers.empty() && !link.operations.stopping);
  co_return absl::UnavailableError(why.text);
}

}  // namespace shim::nomad
