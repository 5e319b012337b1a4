#include "core/failover/fencer.h"

#include "core/calls/forced.h"
#include "core/failover/history.h"
#include "core/ports/fence_service.h"
#include "core/ports/plugin.h"
#include "lib/base/text.h"

namespace shim::core {
namespace {

// A node's volumes each try by themselves, and share an answer that is this new.
constexpr absl::Duration kAskAgainAfter = absl::Seconds(5);
constexpr absl::Duration kAnswerMemory = absl::Hours(24);

}  // namespace

async::Task<absl::Status> Fencer::Attempt(Failover& failover, Setting setting) {
  absl::Status status = co_await setting.check(failover);
  if (!status.ok()) co_return status;
  failover.state = Failover::State::kBegun;
  status = co_await setting.store(failover);
  if (!status.ok()) co_return status;

  if (failover.proof == Proof::kFenceService && !failover.node_off)
    status = co_await SwitchOff(failover, setting);
  if (status.ok() && setting.detaches) status = co_await Detach(failover);
  if (status.ok() && failover.proof == Proof::kDetach)
    status = co_await CheckShutOut(failover, setting);
  failover.error = base::Why(status);
  if (!status.ok()) co_return absl::OkStatus();
  failover.state = Failover::State::kFenced;
  if (failover.proof == Proof::kOperator || failover.proof == Proof::kTime)
    NoteForced(ledger_, tracer_, failover.volume_id, failover.node_name);
  co_return absl::OkStatus();
}

async::Task<absl::Status> Fencer::SwitchOff(Failover& failover, const Setting& setting) {
  failover.node_off = std::ranges::any_of(setting.others, [&](const Failover& other) {
    return other.node_off && other.node_id == failover.node_id && other.outage == failover.outage;
  });
  if (failover.node_off) co_return absl::OkStatus();
  const absl::Time checked = ledger_.Now();
  absl::Status status = co_await setting.check(failover);
  if (status.ok()) status = CheckFresh(ledger_, checked);
  if (!status.ok()) co_return status;

  std::erase_if(asked_, [this](const auto& one) {
    return ledger_.Now() - one.second.second.time > kAnswerMemory;
  });
  auto& [outage, asked] = asked_[failover.node_id];
  const bool failed = asked.answer.ready() && !asked.answer.value().ok();
  const bool asks =
      outage != failover.outage || (failed && ledger_.Now() - asked.time >= kAskAgainAfter);
  if (asks) {
    outage = failover.outage;
    asked = {ledger_.Now(), world_.fence_service.Fence({failover.node_name, failover.node_id,
                                                        failover.csi_node, setting.driver})};
  }
  const async::Future<absl::Status> answer = asked.answer;
  status = co_await answer;
  if (asks)
    tracer_.Repaired("", {"fence", "having node " + failover.node_name + " fenced"}, status);
  failover.node_off = status.ok();
  co_return base::Within("the fence service", status);
}

async::Task<absl::Status> Fencer::Detach(const Failover& failover) {
  Operation operation(operations_, DetachRequest(failover.volume_id, failover.csi_node),
                      Origin::kShim);
  co_await operation.Wait();
  const SendOptions options = {
      .why = {"failover", "taking it from node " + failover.node_name + ", which is down"},
      .failover = &failover};
  const Answer answer = co_await caller_.SendWith(operation, operation.request, options);
  if (answer.ok()) co_return absl::OkStatus();
  co_return absl::UnavailableError("the detach: " + Describe(answer));
}

// Plugins answer OK to a detach from a node that does not have the volume, as when its ID is wrong.
async::Task<absl::Status> Fencer::CheckShutOut(const Failover& failover, const Setting& setting) {
  const Step* step = ledger_.Find(failover.volume_id, Level::kAttached, failover.csi_node);
  if (step != nullptr && step->may_land_until > ledger_.Now())
    co_return absl::UnavailableError("an attach whose outcome was lost may still land");
  const absl::StatusOr<PluginFacts> facts = co_await world_.plugin.Facts();
  if (!facts.ok() || !facts->lists_nodes) co_return facts.status();
  const absl::StatusOr<StoredVolumes> stored = co_await world_.plugin.ListVolumes();
  if (!stored.ok()) co_return base::Within("the detach cannot be confirmed", stored.status());
  const auto listed = stored->find(failover.volume_id);
  if (listed == stored->end())
    co_return absl::UnavailableError("the detach cannot be confirmed: the plugin does not list it");
  for (const std::string& node : listed->second) {
    if (node == failover.csi_node || !setting.live_nodes.contains(node))
      co_return absl::UnavailableError("after the detach, the plugin still lists it on " + node);
  }
  co_return absl::OkStatus();
}

Failover Fencer::Moved(Failover failover) const {
  failover.state = Failover::State::kMoved;
  const absl::Duration took = ledger_.WallClock() - failover.down_since;
  failover.took = absl::Trunc(std::max(took, absl::ZeroDuration()), absl::Milliseconds(100));
  return failover;
}

void Fencer::Trace(const Failover& moved) const {
  tracer_.Write({.event = "failover",
                 .volume_id = moved.volume_id,
                 .node_id = moved.csi_node,
                 .duration = moved.took,
                 .reason = InWords(moved),
                 .cause = Name(moved.proof)});
}

}  // namespace shim::core
