#include "commands/disks/snapshots.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "lib/base/status.h"

namespace shim::disks {
namespace {

using swarm::VolumeSnapshot;
using State = VolumeSnapshot::State;

constexpr size_t kLongestName = 200;

const VolumeSnapshot* Named(const swarm::Cluster& store, const std::string& name) {
  const auto found = std::ranges::find(*store.snapshots, name, &VolumeSnapshot::name);
  return found == store.snapshots->end() ? nullptr : &*found;
}

std::string With(const std::string& awaited, const VolumeSnapshot& snapshot) {
  return snapshot.error.empty() ? awaited : awaited + ": " + snapshot.error;
}

absl::Status MayBeLeft(const VolumeSnapshot& snapshot) {
  return absl::DataLossError(absl::StrCat(
      "the storage may have it as ", snapshot.NameInStorage(),
      ", and the plugin does not say: ", snapshot.error,
      "; it stays listed until the shim can delete it, or until you have looked and run: ",
      "csi-shim snapshot rm ", snapshot.name, " --force"));
}

absl::StatusOr<std::string> MarkRemoved(const Driver& driver, VolumeSnapshot snapshot,
                                        bool force = false) {
  const bool declared = force && snapshot.csi_id.empty() && !snapshot.absent;
  if (snapshot.removed && !declared) {
    if (snapshot.MayBeOrphan() && !snapshot.error.empty()) return MayBeLeft(snapshot);
    const bool unfinished = snapshot.state == State::kTaking && !snapshot.absent;
    const char* when = unfinished ? " after settle-time, as it was still being taken" : "";
    return With("deleting " + snapshot.name + when, snapshot);
  }
  snapshot.removed = true;
  snapshot.absent = snapshot.absent || declared;
  if (!snapshot.given_up) snapshot.error.clear();
  return AfterWrite(driver.session().Store(snapshot));
}

}  // namespace

absl::Status CheckSnapshotName(const std::string& name) {
  const auto fits = [](char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-';
  };
  if (name.size() <= kLongestName && absl::ascii_isalnum(name.front()) &&
      std::ranges::all_of(name, fits))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "a snapshot's name begins with a letter or digit, and has up to 200 of those, _, . and -");
}

absl::Status NoSnapshots(const std::string& driver) {
  return absl::FailedPreconditionError(
      driver +
      " cannot take snapshots, as it lacks CREATE_DELETE_SNAPSHOT or its profile hides that");
}

std::string AutomaticName(const std::string& volume, absl::Time time) {
  return volume + absl::FormatTime("-%Y%m%d-%H%M%S", time, absl::UTCTimeZone());
}

core::Context SnapshotOptions(const api::Offers& offers, const core::Context& of_volume,
                              core::Context given) {
  for (const std::string& key : offers.snapshot_options()) {
    if (const auto own = of_volume.find(key); own != of_volume.end()) given.insert(*own);
  }
  return given;
}

absl::StatusOr<std::vector<VolumeSnapshot>> ListSnapshots(const Driver& driver) {
  ASSIGN_OR_RETURN(const swarm::Cluster store, driver.session().PollConfigs());
  std::vector<VolumeSnapshot> all = *store.snapshots;
  std::ranges::sort(all, {}, &VolumeSnapshot::created);
  return all;
}

absl::StatusOr<VolumeSnapshot> CreateSnapshot(const Driver& driver, const swarm::Volume& volume,
                                              const std::string& name, const Patience& patience,
                                              const core::Context& options) {
  if (!name.empty()) RETURN_IF_ERROR(CheckSnapshotName(name));
  if (!driver.offers().snapshots()) return NoSnapshots(driver.name());
  const VolumeSnapshot wanted = {
      .name = name.empty() ? AutomaticName(volume.name, absl::Now()) : name,
      .volume = volume.name,
      .source_id = volume.csi_id,
      .secrets = volume.secrets,
      .automatic = name.empty(),
      .options = SnapshotOptions(driver.offers(), volume.options, options),
      .absent = true};
  VolumeSnapshot taken;
  bool begun = false;
  const auto look = [&](const swarm::Cluster& store) -> absl::StatusOr<std::string> {
    const VolumeSnapshot* known = Named(store, wanted.name);
    if (known == nullptr) {
      if (!taken.config_id.empty()) return absl::AbortedError("it was removed meanwhile");
      const absl::Status written = driver.session().Store(wanted);
      begun = begun || written.ok();
      return AfterWrite(written);
    }
    // What is left of an earlier try goes first.
    if (known->removed || (known->state == State::kFailed && !begun))
      return MarkRemoved(driver, *known);
    if (known->source_id != wanted.source_id) {
      return absl::AlreadyExistsError("the snapshot " + wanted.name + " exists, and is of " +
                                      known->volume + " (" + known->source_id + ")");
    }
    begun = true;
    taken = *known;
    if (taken.state == State::kFailed) return absl::UnknownError(taken.error);
    if (taken.state == State::kReady) return "";
    return With(taken.csi_id.empty() ? "taking " + taken.name
                                     : "waiting for " + taken.name + " to be ready",
                taken);
  };
  RETURN_IF_ERROR(driver.Await(patience, look));
  return taken;
}

std::vector<std::string> SnapshotWarnings(const api::Offers& offers) {
  std::vector<std::string> warnings;
  if (offers.snapshots_copy_files()) {
    warnings.emplace_back(
        "this plugin copies the files one by one, so a snapshot of a volume that is being written "
        "may be of no use");
  }
  if (offers.restore_drops_owners()) {
    warnings.push_back("a restore loses the owners and modes of its files, unless the plugin has " +
                       offers.restore_owners_flag() + "=true");
  }
  return warnings;
}

absl::Status RemoveSnapshot(const Driver& driver, const std::string& name, const Patience& patience,
                            bool force) {
  std::string config_id;
  return driver.Await(patience, [&](const swarm::Cluster& store) -> absl::StatusOr<std::string> {
    const VolumeSnapshot* known = Named(store, name);
    if (known != nullptr && config_id.empty()) config_id = known->config_id;
    // Another may have got its name since.
    if (known == nullptr || known->config_id != config_id) return "";
    return MarkRemoved(driver, *known, force);
  });
}

std::vector<VolumeSnapshot> Outdated(const std::vector<VolumeSnapshot>& all,
                                     const VolumeSnapshot& taken, int keep) {
  std::vector<VolumeSnapshot> outdated;
  int kept = taken.automatic ? 1 : 0;
  for (const VolumeSnapshot& one : std::vector(all.rbegin(), all.rend())) {
    if (!one.automatic || one.source_id != taken.source_id || one.created >= taken.created ||
        (one.state == State::kTaking && taken.created - one.created < swarm::kLongestTaking)) {
      continue;
    }
    if (one.state != State::kReady || one.removed || ++kept > keep)
      outdated.insert(outdated.begin(), one);
  }
  return outdated;
}

api::Snapshot Encode(const std::string& driver, const VolumeSnapshot& snapshot) {
  api::Snapshot message;
  message.set_name(admin::Utf8(snapshot.name));
  message.set_volume(admin::Utf8(snapshot.volume));
  message.set_volume_id(admin::Utf8(snapshot.source_id));
  message.set_snapshot_id(admin::Utf8(snapshot.csi_id));
  message.set_state(snapshot.removed ? "deleting" : Name(snapshot.state));
  message.set_automatic(snapshot.automatic);
  message.set_size_bytes(static_cast<double>(snapshot.size));
  *message.mutable_created() = admin::StampOf(snapshot.created);
  message.set_error(admin::Utf8(snapshot.error));
  message.set_plugin(admin::Utf8(driver));
  return message;
}

}  // namespace shim::disks
