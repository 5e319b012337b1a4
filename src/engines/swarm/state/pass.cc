#include "engines/swarm/state/pass.h"

#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {

void ReconcilePass::Repair(const std::string& key, core::Mode mode, const std::string& csi_id,
                           const core::Reason& why, core::Repair repair) {
  if (mode == core::Mode::kReport)
    Keep(csi_id, {why.cause, "only reporting, as configured: " + why.text});
  if (mode == core::Mode::kOn && may_repair) RepairAnywhere(key, csi_id, why, std::move(repair));
}

void ReconcilePass::RepairAnywhere(const std::string& key, const std::string& csi_id,
                                   const core::Reason& why, core::Repair repair) {
  if (const absl::Status error = state.scheduler.ErrorOf(key); !error.ok()) {
    Keep(csi_id, {why.cause, "still trying (" + base::Why(error) + "): " + why.text});
  }
  if (!state.scheduler.IsDue(key)) return;
  state.scheduler.Start(
      key, std::move(repair),
      [&trace = services.tracer, &changed = state.changed, csi_id, why](const auto& outcome) {
        if (outcome.ok() && *outcome == core::Outcome::kUnchanged) return;
        trace.Repaired(csi_id, why, outcome.status());
        if (outcome.ok()) changed.Notify();
      });
}

void ReconcilePass::Keep(const std::string& csi_id, core::Notice notice, bool stuck) {
  findings[csi_id].push_back({std::move(notice), stuck});
}

std::string ReconcilePass::NodeName(const std::string& node_id) const {
  return swarm::NodeName(ledger, view, node_id);
}

core::Repair Ask(std::function<Api::Done()> call) {
  const Api::Done done = call();
  co_return co_await core::Change(done);
}

core::Repair Store(Api& api, OwnObject object) {
  co_return co_await core::Change(api.Store(object));
}

core::Repair Remove(Api& api, Kind kind, std::string id) {
  co_return co_await core::Change(api.Remove(kind, id));
}

absl::StatusOr<core::Outcome> OutcomeOf(const core::Answer& answer) {
  if (answer.ok() || answer.from_shim) return core::Outcome::kUnchanged;
  return absl::Status(answer.code, answer.message);
}

async::Task<absl::Status> TouchVolume(Api& api, std::string id) {
  const absl::StatusOr<Volume> volume = co_await api.InspectVolume(id);
  if (!volume.ok()) co_return volume.status();
  co_return co_await api.SetAvailability(*volume, volume->availability);
}

}  // namespace shim::swarm
