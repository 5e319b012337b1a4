#include "commands/verify/swarm_trials.h"

#include "commands/disks/resize.h"
#include "commands/disks/snapshots.h"
#include "commands/verify/local_shim.h"
#include "lib/base/status.h"

namespace shim::verify {

absl::StatusOr<bool> SwarmTrials::HasUsage() {
  const api::Report report = ShimReport(driver_.name(), inspect::Scope::kEveryNode);
  const auto volume = std::ranges::find(report.volumes(), record_.name, &api::Volume::name);
  if (volume == report.volumes().end() || !volume->has_measured()) return false;
  if (volume->has_total_bytes()) return true;
  return absl::UnknownError(volume->usage_unknown());
}

absl::Status SwarmTrials::Resize(const disks::Patience& patience) {
  ASSIGN_OR_RETURN(const swarm::Volume now, driver_.Record(record_.id));
  return disks::Resize(driver_, now, record_.capacity + kGrowth, patience).status();
}

absl::Status SwarmTrials::CreateSnapshot(const disks::Patience& patience) {
  return disks::CreateSnapshot(driver_, record_, record_.name, patience).status();
}

absl::Status SwarmTrials::RemoveSnapshot(const disks::Patience& patience) {
  return disks::RemoveSnapshot(driver_, record_.name, patience);
}

}  // namespace shim::verify
