#include <absl/strings/numbers.h>

#include <cmath>

#include "commands/disks/snapshots.h"
#include "disk_options.h"
#include "lib/base/log.h"

namespace shim {
namespace {

using base::Quoted;
using Plugins = std::vector<inspect::Plugin>;

// The snapshots of every plugin here that Swarm uses.
absl::StatusOr<api::Snapshots> AllSnapshots(const Plugins& plugins) {
  api::Snapshots all;
  absl::Status unusable;
  bool any = false;
  for (const inspect::Plugin& plugin : plugins) {
    const absl::StatusOr<disks::Driver> driver = disks::Driver::Of(plugin.shim());
    unusable.Update(driver.status());
    if (!driver.ok()) continue;
    any = true;
    ASSIGN_OR_RETURN(const auto snapshots, disks::ListSnapshots(*driver));
    for (const auto& one : snapshots) *all.add_snapshots() = disks::Encode(*driver, one);
  }
  if (!any) return unusable;
  return all;
}

void Warn(const std::string& text, api::Snapshots& result) {
  base::Log("warning: " + text);
  result.add_warnings(admin::Utf8(text));
}

// `volume` may be "ID@namespace".
absl::Status CreateInNomad(const std::string& volume, const std::string& name) {
  const size_t at = volume.rfind('@');
  const std::string space =
      at == std::string::npos ? "" : "-namespace " + Quoted(volume.substr(at + 1)) + " ";
  return ReferToNomad("nomad volume snapshot create " + space + Quoted(volume.substr(0, at)) + " " +
                      (name.empty() ? "NAME" : Quoted(name)));
}

absl::Status Create(const Arguments& arguments, const Plugins& plugins, api::Snapshots& result) {
  const std::string volume = arguments.Get("SUBJECT");
  int keep = 0;
  if (arguments.Has("--keep") && (!absl::SimpleAtoi(arguments.Get("--keep"), &keep) || keep < 1))
    return absl::InvalidArgumentError("--keep: expected 1 or more");
  ASSIGN_OR_RETURN(const disks::Patience patience, PatienceFor(arguments));
  ASSIGN_OR_RETURN(const core::Context options, arguments.Pairs("--opt"));
  const absl::StatusOr<inspect::Found> found = inspect::FindVolume(plugins, volume);
  if (IsNomads(PluginOf(plugins, found))) {
    const bool known = found.ok() && !found->volume->engine_id().empty();
    return CreateInNomad(known ? found->volume->engine_id() : volume, arguments.Get("NAME"));
  }
  ASSIGN_OR_RETURN(const Target target, TargetOf(found));
  const disks::Driver& driver = target.driver;
  for (const std::string& warning : disks::SnapshotWarnings(driver)) Warn(warning, result);
  const auto taken =
      disks::CreateSnapshot(driver, target.record, arguments.Get("NAME"), patience, options);
  RETURN_IF_ERROR(base::Within("cannot take a snapshot of " + volume, taken.status()));
  *result.add_snapshots() = disks::Encode(driver, *taken);
  if (keep == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto all, disks::ListSnapshots(driver));
  for (const swarm::VolumeSnapshot& old : disks::Outdated(all, *taken, keep)) {
    const absl::Status removed = disks::RemoveSnapshot(driver, old.name, patience);
    // One that has failed must not keep the others from being removed, night after night.
    if (absl::IsDataLoss(removed)) {
      Warn(old.name + " is not removed: " + base::Why(removed), result);
      continue;
    }
    RETURN_IF_ERROR(
        base::Within(taken->name + " is ready, but " + old.name + " is not removed", removed));
    result.add_removed(admin::Utf8(old.name));
  }
  return absl::OkStatus();
}

absl::Status List(const Arguments& arguments, const Plugins& plugins, api::Snapshots& result) {
  if (std::ranges::all_of(plugins, IsNomads))
    return ReferToNomad("nomad volume snapshot list -plugin " + Quoted(plugins[0].label()));
  ASSIGN_OR_RETURN(const api::Snapshots all, AllSnapshots(plugins));
  const std::string volume = arguments.Get("SUBJECT");
  for (const api::Snapshot& one : all.snapshots()) {
    if (volume.empty() || one.volume() == volume || one.volume_id() == volume)
      *result.add_snapshots() = one;
  }
  // Snapshots outlive their volume, so only a name that nothing has is a mistake.
  if (volume.empty() || !result.snapshots().empty()) return absl::OkStatus();
  return inspect::FindVolume(plugins, volume).status();
}

absl::Status Remove(const Arguments& arguments, const Plugins& plugins, api::Snapshots& result) {
  const std::string name = arguments.Get("SUBJECT");
  if (std::ranges::all_of(plugins, IsNomads))
    return ReferToNomad("nomad volume snapshot delete " + Quoted(plugins[0].label()) + " " +
                        Quoted(name));
  ASSIGN_OR_RETURN(const disks::Patience patience, PatienceFor(arguments));
  ASSIGN_OR_RETURN(const api::Snapshots all, AllSnapshots(plugins));
  const auto count = std::ranges::count(all.snapshots(), name, &api::Snapshot::name);
  if (count == 0)
    return absl::NotFoundError("there is no snapshot " + name + ": see csi-shim snapshot list");
  if (count > 1)
    return absl::InvalidArgumentError("several plugins have a snapshot " + name +
                                      ": choose with --state-dir");
  const std::string& label =
      std::ranges::find(all.snapshots(), name, &api::Snapshot::name)->plugin();
  const auto owner = std::ranges::find_if(
      plugins, [&](const inspect::Plugin& one) { return one.shim().driver() == label; });
  ASSIGN_OR_RETURN(const disks::Driver driver, disks::Driver::Of(owner->shim()));
  RETURN_IF_ERROR(
      base::Within("cannot remove " + name,
                   disks::RemoveSnapshot(driver, name, patience, arguments.Has("--force"))));
  result.add_removed(admin::Utf8(name));
  return absl::OkStatus();
}

void PrintTable(const inspect::Terminal& terminal, const api::Snapshots& all) {
  std::vector<inspect::Row> rows = {{"SNAPSHOT", "VOLUME", "STATE", "SIZE", "AGE", "ID", "ERROR"}};
  for (const api::Snapshot& one : all.snapshots()) {
    const int64_t size = std::llround(one.size_bytes());
    rows.push_back(
        {one.name(),
         one.volume(),
         {one.state(), one.state() == "ready" ? inspect::Tone::kGood : inspect::Tone::kWarning},
         size > 0 ? base::SizeText(size) : "",
         inspect::Age(absl::Now() - admin::TimeOf(one.created())),
         one.snapshot_id(),
         one.error()});
  }
  rows.size() == 1 ? terminal.Line({"No snapshots."}) : terminal.Table(rows);
}

absl::Status CheckOperands(const Arguments& arguments) {
  const std::string action = arguments.Get("ACTION");
  const bool subject = !arguments.Get("SUBJECT").empty();
  const bool more = arguments.Has("NAME") || arguments.Has("--keep") || arguments.Has("--opt");
  const bool force = arguments.Has("--force");
  const bool empty_name = arguments.Has("NAME") && arguments.Get("NAME").empty();
  if ((action == "create" && subject && !empty_name && !force) ||
      (action == "list" && !more && !force) || (action == "rm" && subject && !more))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "expected: snapshot create VOLUME [NAME] [--keep N] [--opt KEY=VALUE], snapshot list "
      "[VOLUME] "
      "or snapshot rm NAME [--force]");
}

absl::Status RunSnapshot(const Arguments& arguments) {
  RETURN_IF_ERROR(CheckOperands(arguments));
  const std::string action = arguments.Get("ACTION");
  const std::string volume = action == "rm" ? "" : arguments.Get("SUBJECT");
  ASSIGN_OR_RETURN(const Plugins plugins, InventoryWith(arguments, volume));
  api::Snapshots result;
  const auto run = action == "create" ? Create : action == "list" ? List : Remove;
  RETURN_IF_ERROR(run(arguments, plugins, result));
  const auto terminal = inspect::Terminal::OnStandardOutput();
  if (arguments.Has("--json")) {
    terminal.Json(result);
  } else if (action == "list") {
    PrintTable(terminal, result);
  } else {
    for (const std::string& name : result.removed()) terminal.Line({name, " is removed."});
    for (const api::Snapshot& one : result.snapshots()) terminal.Line({one.name(), " is ready."});
  }
  return absl::OkStatus();
}

const bool kSnapshotRegistered = RegisterInspecting(
    {.name = "snapshot",
     .summary = "Take, list and remove snapshots of volumes",
     .options = {{"ACTION", "", "create, list or rm", kRequired},
                 {"SUBJECT", "", "The volume, for create and list. The snapshot, for rm"},
                 {"NAME", "",
                  "For create. Default: an automatic one, from the volume and the time"},
                 {"--keep", "N",
                  "After create, remove all but the volume's N newest automatic snapshots"},
                 {"--opt", "KEY=VALUE", "For create: a parameter for the plugin", kRepeats},
                 {"--force", "", "For rm: forget a failed snapshot that the storage does not have"},
                 TimeoutOption()},
     .examples = {"csi-shim snapshot create pgdata before-upgrade",
                  "csi-shim snapshot create pgdata --keep 7", "csi-shim snapshot list pgdata",
                  "csi-shim snapshot rm before-upgrade"}},
    RunSnapshot);

}  // namespace
}  // namespace shim
