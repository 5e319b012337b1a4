#include "commands/mover/snapshots.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "commands/disks/snapshots.h"
#include "commands/mover/volumes.h"

namespace shim::mover {
namespace {

absl::StatusOr<std::vector<Snapshot>> AllSnapshots(Control& control) {
  return control.Get([&] { return control.platform.Snapshots(control.order().driver()); });
}

absl::Status Remove(Control& control, const std::string& name, bool force) {
  RETURN_IF_ERROR(control.Await([&] {
    return Unless(control.platform.RemoveSnapshot(control.order().driver(), name, force),
                  "deleting " + name);
  }));
  control.outcome().add_removed(name);
  return absl::OkStatus();
}

}  // namespace

absl::Status CreateSnapshot(Control& control) {
  const pb::Request& request = control.request();
  const api::Offers offers = control.site.offers();
  if (!offers.snapshots()) return disks::NoSnapshots(control.order().driver());
  ASSIGN_OR_RETURN(const Volume source, FindSource(control));
  const std::string name =
      request.subject().empty()
          ? disks::AutomaticName(std::string(absl::StripSuffix(source.name, "@default")),
                                 admin::TimeOf(control.run().started()))
          : request.subject();
  ASSIGN_OR_RETURN(const std::vector<Snapshot> all, AllSnapshots(control));
  const auto known = std::ranges::find(all, name, &Snapshot::name);
  if (known != all.end() && known->source_id != source.csi_id)
    return absl::AlreadyExistsError("the snapshot " + name + " exists, and is of " + known->volume);
  if (known == all.end() || known->state != Snapshot::State::kReady) {
    const Snapshot wanted = {.name = name,
                             .automatic = request.subject().empty(),
                             .options = {request.options().begin(), request.options().end()}};
    RETURN_IF_ERROR(TakeSnapshot(control, source, wanted).status());
  }
  control.run().clear_snapshot();
  control.outcome().set_snapshot(name);
  for (const std::string& warning : disks::SnapshotWarnings(offers))
    control.outcome().add_warnings(warning);
  return absl::OkStatus();
}

absl::Status PruneSnapshots(Control& control) {
  ASSIGN_OR_RETURN(const std::vector<Snapshot> all, AllSnapshots(control));
  const auto taken = std::ranges::find(all, control.outcome().snapshot(), &Snapshot::name);
  if (taken == all.end() || taken->removed) return absl::OkStatus();
  // One that fails must not keep the others from being removed, night after night.
  absl::Status status;
  for (const Snapshot& old : disks::Outdated(all, *taken, control.request().keep()))
    status.Update(base::Within(old.name, Remove(control, old.name, /*force=*/false)));
  return status;
}

absl::Status RemoveSnapshot(Control& control) {
  return Remove(control, control.request().subject(), control.request().force());
}

}  // namespace shim::mover
