#include "verify/swarm_trials.h"

#include "base/status.h"
#include "manage/resize.h"
#include "manage/snapshots.h"
#include "verify/local_shim.h"

namespace shim::verify {

absl::StatusOr<bool> SwarmTrials::HasUsage() {
  const api::Report report = ShimReport(driver_.name(), cli::Scope::kEveryNode);
  const auto volume = std::ranges::find(report.volumes(), record_.name, &api::Volume::name);
  if (volume == report.volumes().end() || !volume->has_measured()) return false;
  if (volume->has_total_bytes()) return true;
  return absl::UnknownError(volume->usage_unknown());
}

absl::Status SwarmTrials::Resize(const manage::Patience& patience) {
  ASSIGN_OR_RETURN(const swarm::Volume now, driver_.Record(record_.id));
  return manage::Resize(driver_, now, record_.capacity + kGrowth, patience).status();
}

absl::Status SwarmTrials::CreateSnapshot(const manage::Patience& patience) {
  return manage::CreateSnapshot(driver_, record_, record_.name, patience).status();
}

absl::Status SwarmTrials::RemoveSnapshot(const manage::Patience& patience) {
  return manage::RemoveSnapshot(driver_, record_.name, patience);
}

}  // namespace shim::verify
