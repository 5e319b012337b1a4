#include "commands/disks/resize.h"

#include <cmath>

#include "disk_options.h"

namespace shim {
namespace {

absl::Status RunResize(const Arguments& arguments) {
  const std::string name = arguments.Get("VOLUME");
  const auto bytes = config::ParseSize(arguments.Get("SIZE"));
  RETURN_IF_ERROR(base::Within("SIZE", bytes.status()));
  if (*bytes == 0) return absl::InvalidArgumentError("SIZE: expected more than 0");
  ASSIGN_OR_RETURN(const disks::Patience patience, PatienceFor(arguments));
  ASSIGN_OR_RETURN(const auto plugins, InventoryWith(arguments, name));
  const absl::StatusOr<inspect::Found> found = inspect::FindVolume(plugins, name);
  if (IsNomads(PluginOf(plugins, found))) {
    return ReferToNomad("nomad volume create FILE",
                        "raise capacity_min to " + base::SizeText(*bytes) +
                            " in the volume's file, and capacity_max if it is less; give the file "
                            "a block mount_options { mount_flags = [] } if it has none, or Nomad "
                            "refuses while the volume is in use; and ");
  }
  ASSIGN_OR_RETURN(const Target target, TargetOf(found));

  const auto resized = disks::Resize(target.driver, target.record, *bytes, patience);
  RETURN_IF_ERROR(base::Within("cannot resize " + name, resized.status()));
  const auto terminal = inspect::Terminal::OnStandardOutput();
  if (arguments.Has("--json")) {
    terminal.Json(*resized);
    return absl::OkStatus();
  }
  terminal.Line(
      {resized->name(), " has ", base::SizeText(std::llround(resized->size_bytes())),
       resized->file_system_waits() ? ". Its file system grows when it is next mounted." : "."});
  return absl::OkStatus();
}

const bool kResizeRegistered = RegisterInspecting(
    {.name = "resize",
     .summary = "Grow a volume's disk and its file system, under its running task",
     .options = {{"VOLUME", "", "Its name in Swarm, or the plugin's ID", kRequired},
                 {"SIZE", "", "The new size, such as 20G or 1.5T", kRequired},
                 TimeoutOption()},
     .examples = {"csi-shim resize pgdata 20G"}},
    RunResize);

}  // namespace
}  // namespace shim
