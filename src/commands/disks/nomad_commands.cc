#include "commands/disks/nomad_commands.h"

#include "lib/base/text.h"

namespace shim::disks {
namespace {

using base::Quoted;

absl::Status Run(const std::string& command, const std::string& first = "") {
  return absl::FailedPreconditionError("Nomad does this itself; " + first + "run: " + command);
}

}  // namespace

absl::Status ResizeInNomad(const std::string& size) {
  return Run("nomad volume create FILE",
             "raise capacity_min to " + size +
                 " in the volume's file, and capacity_max if it is less; give the file a block "
                 "mount_options { mount_flags = [] } if it has none, or Nomad refuses while the "
                 "volume is in use; and ");
}

// `volume` may be "ID@namespace".
absl::Status CreateSnapshotInNomad(const std::string& volume, const std::string& name) {
  const size_t at = volume.rfind('@');
  const std::string space =
      at == std::string::npos ? "" : "-namespace " + Quoted(volume.substr(at + 1)) + " ";
  return Run("nomad volume snapshot create " + space + Quoted(volume.substr(0, at)) + " " +
             (name.empty() ? "NAME" : Quoted(name)));
}

absl::Status ListSnapshotsInNomad(const inspect::Plugin& plugin) {
  return Run("nomad volume snapshot list -plugin " + Quoted(plugin.label()));
}

absl::Status RemoveSnapshotInNomad(const inspect::Plugin& plugin, const std::string& snapshot) {
  return Run("nomad volume snapshot delete " + Quoted(plugin.label()) + " " + Quoted(snapshot));
}

}  // namespace shim::disks
