#include "commands/disks/driver.h"

#include <absl/time/clock.h>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/system.h"

namespace shim::disks {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(250);

}  // namespace

absl::Status CheckStoreIsInReach(const api::Shim& shim) {
  if (!shim.standalone() || !shim.remote()) return absl::OkStatus();
  return absl::FailedPreconditionError("without a swarm, this needs the files of the host " +
                                       shim.node() + ": run it there, as root");
}

absl::StatusOr<Driver> Driver::Of(const api::Shim& shim) {
  if (!shim.running())
    return absl::FailedPreconditionError("no shim runs for " + shim.plugin() + " on " +
                                         shim.node());
  if (shim.node_only())
    return absl::FailedPreconditionError("this node is a worker: run this on a manager");
  if (shim.engine() != "swarm" || shim.driver().empty()) {
    return absl::FailedPreconditionError("this needs Docker, and the shim of " + shim.plugin() +
                                         " reaches no Docker API: see csi-shim doctor");
  }
  RETURN_IF_ERROR(CheckStoreIsInReach(shim));
  if (!shim.has_offers()) {
    RETURN_IF_ERROR(admin::Client::CheckVersion(shim));
    return absl::FailedPreconditionError(
        "the plugin " + shim.plugin() +
        " has not answered its shim on this node: see csi-shim doctor");
  }
  Driver driver;
  driver.name_ = shim.driver();
  driver.offers_ = shim.offers();
  ASSIGN_OR_RETURN(http::Endpoint docker, docker::FindEndpoint("", os::Environment()));
  std::optional<swarm_api::HostStore> host;
  if (shim.standalone()) host.emplace(shim.state_dir());
  driver.session_ = std::make_shared<swarm_api::Session>(std::move(docker), shim.driver(), host);
  return driver;
}

absl::StatusOr<swarm::Volume> Driver::Record(const std::string& engine_id) const {
  if (engine_id.empty()) return absl::NotFoundError("Swarm has no record of it");
  ASSIGN_OR_RETURN(swarm::Volume volume, session_->InspectVolume(engine_id));
  if (volume.csi_id.empty()) {
    return absl::FailedPreconditionError("the plugin has not created it: see " +
                                         inspect::CommandFor("explain", volume.name));
  }
  return volume;
}

absl::Status Driver::Await(const Patience& patience, const Look& look) const {
  for (std::string said;; absl::SleepFor(kPoll)) {
    const absl::StatusOr<swarm::Cluster> store = session_->PollConfigs();
    if (absl::IsPermissionDenied(store.status())) return store.status();
    std::string awaited = "waiting for Docker: " + base::Why(store.status());
    if (store.ok()) {
      ASSIGN_OR_RETURN(awaited, look(*store));
    }
    if (awaited.empty()) return absl::OkStatus();
    if (patience.interrupted()) return absl::CancelledError("interrupted");
    if (absl::Now() >= patience.deadline)
      return absl::DeadlineExceededError("timed out while " + awaited);
    if (std::exchange(said, awaited) != awaited) patience.progress(awaited);
  }
}

std::string AfterWrite(const absl::Status& written) {
  return written.ok() ? "asking the shim" : "waiting for Docker: " + base::Why(written);
}

}  // namespace shim::disks
