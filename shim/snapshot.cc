#include <cmath>

#include "commands/disks/snapshots.h"
#include "disk_options.h"
#include "lib/base/log.h"
#include "order_options.h"

namespace shim {
namespace {

using Plugins = std::vector<inspect::Plugin>;

absl::StatusOr<Engine> NomadFor(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::vector<Engine> engines, EnginesFor(arguments));
  const auto found = std::ranges::find(engines, true, &Engine::nomad);
  if (found != engines.end()) return *found;
  return absl::InvalidArgumentError("set NOMAD_ADDR to the address of Nomad's API");
}

absl::StatusOr<std::vector<swarm::VolumeSnapshot>> SnapshotsOf(const Arguments& arguments,
                                                               const inspect::Plugin& plugin) {
  if (IsNomads(plugin)) {
    ASSIGN_OR_RETURN(const Engine nomad, NomadFor(arguments));
    return nomad.platform->Snapshots(plugin.shim().driver());
  }
  ASSIGN_OR_RETURN(const disks::Driver driver, disks::Driver::Of(plugin.shim()));
  return disks::ListSnapshots(driver);
}

// Of every plugin here that an engine uses.
absl::StatusOr<api::Snapshots> AllSnapshots(const Arguments& arguments, const Plugins& plugins) {
  api::Snapshots all;
  absl::Status unusable;
  bool any = false;
  for (const inspect::Plugin& plugin : plugins) {
    const absl::Status usable =
        IsNomads(plugin) ? NomadFor(arguments).status() : disks::Driver::Of(plugin.shim()).status();
    unusable.Update(usable);
    if (!usable.ok()) continue;
    any = true;
    ASSIGN_OR_RETURN(const auto snapshots, SnapshotsOf(arguments, plugin));
    for (const auto& one : snapshots)
      *all.add_snapshots() = disks::Encode(plugin.shim().driver(), one);
  }
  if (!any) return unusable;
  return all;
}

void Warn(const std::string& text, api::Snapshots& result) {
  base::Log("warning: " + text);
  result.add_warnings(admin::Utf8(text));
}

// Nomad's, and the first of a schedule, are taken as the later ones will be.
absl::Status CreateByOrder(const Arguments& arguments, mover::pb::Request request,
                           absl::Duration every, api::Snapshots& result) {
  ASSIGN_OR_RETURN(const std::vector<Engine> engines, EnginesFor(arguments));
  ASSIGN_OR_RETURN(const Located source, Locate(engines, arguments.Get("SUBJECT")));
  const mover::Platform& platform = *source.engine.platform;
  const std::string& driver = source.volume.driver;
  if (arguments.Has("NAME")) RETURN_IF_ERROR(disks::CheckSnapshotName(arguments.Get("NAME")));
  request.set_kind("snapshot");
  request.set_source(source.volume.name);
  request.set_subject(arguments.Get("NAME"));
  ASSIGN_OR_RETURN(const disks::Patience patience, OrderPatience(arguments));
  ASSIGN_OR_RETURN(const auto outcome, mover::CarryOutOnce(platform, driver, request, patience));
  RETURN_IF_ERROR(base::Within(source.volume.name, Conclude(outcome)));
  *result.mutable_warnings() = outcome.warnings();
  *result.mutable_removed() = outcome.removed();
  ASSIGN_OR_RETURN(const auto all, platform.Snapshots(driver));
  for (const swarm::VolumeSnapshot& one : all) {
    if (one.name == outcome.snapshot()) *result.add_snapshots() = disks::Encode(driver, one);
  }
  return KeepSchedule(arguments, source, request, every);
}

absl::Status Create(const Arguments& arguments, const Plugins& plugins, api::Snapshots& result) {
  const std::string volume = arguments.Get("SUBJECT");
  mover::pb::Request request;
  ASSIGN_OR_RETURN(const absl::Duration every, ReadSchedule(arguments, request));
  const int keep = request.keep();
  ASSIGN_OR_RETURN(const disks::Patience patience, PatienceFor(arguments));
  ASSIGN_OR_RETURN(const core::Context options, arguments.Pairs("--opt"));
  request.mutable_options()->insert(options.begin(), options.end());
  const absl::StatusOr<inspect::Found> found = inspect::FindVolume(plugins, volume);
  if (IsNomads(PluginOf(plugins, found)) || arguments.Has("--every"))
    return CreateByOrder(arguments, request, every, result);
  ASSIGN_OR_RETURN(const Target target, TargetOf(found));
  const disks::Driver& driver = target.driver;
  for (const std::string& warning : disks::SnapshotWarnings(driver.offers())) Warn(warning, result);
  const auto taken =
      disks::CreateSnapshot(driver, target.record, arguments.Get("NAME"), patience, options);
  RETURN_IF_ERROR(base::Within("cannot take a snapshot of " + volume, taken.status()));
  *result.add_snapshots() = disks::Encode(driver.name(), *taken);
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
  ASSIGN_OR_RETURN(const api::Snapshots all, AllSnapshots(arguments, plugins));
  const std::string volume = arguments.Get("SUBJECT");
  for (const api::Snapshot& one : all.snapshots()) {
    if (volume.empty() || one.volume() == volume || one.volume() == volume + "@default" ||
        one.volume_id() == volume)
      *result.add_snapshots() = one;
  }
  // Snapshots outlive their volume, so only a name that nothing has is a mistake.
  if (volume.empty() || !result.snapshots().empty()) return absl::OkStatus();
  return inspect::FindVolume(plugins, volume).status();
}

absl::Status RemoveFrom(const Arguments& arguments, const inspect::Plugin& plugin,
                        const std::string& name) {
  ASSIGN_OR_RETURN(const disks::Patience patience, PatienceFor(arguments));
  if (!IsNomads(plugin)) {
    ASSIGN_OR_RETURN(const disks::Driver driver, disks::Driver::Of(plugin.shim()));
    return disks::RemoveSnapshot(driver, name, patience, arguments.Has("--force"));
  }
  ASSIGN_OR_RETURN(const Engine nomad, NomadFor(arguments));
  mover::pb::Request request;
  request.set_kind("remove-snapshot");
  request.set_subject(name);
  request.set_force(arguments.Has("--force"));
  ASSIGN_OR_RETURN(const auto outcome,
                   mover::CarryOutOnce(*nomad.platform, plugin.shim().driver(), request, patience));
  return Conclude(outcome);
}

absl::Status Remove(const Arguments& arguments, const Plugins& plugins, api::Snapshots& result) {
  const std::string name = arguments.Get("SUBJECT");
  ASSIGN_OR_RETURN(const api::Snapshots all, AllSnapshots(arguments, plugins));
  const auto count = std::ranges::count(all.snapshots(), name, &api::Snapshot::name);
  if (count == 0)
    return absl::NotFoundError("there is no snapshot " + name + ": see csi-shim snapshot list");
  if (count > 1)
    return absl::InvalidArgumentError("several plugins have a snapshot " + name +
                                      ": choose with --plugin");
  const std::string& label =
      std::ranges::find(all.snapshots(), name, &api::Snapshot::name)->plugin();
  const auto owner = std::ranges::find_if(
      plugins, [&](const inspect::Plugin& one) { return one.shim().driver() == label; });
  RETURN_IF_ERROR(base::Within("cannot remove " + name, RemoveFrom(arguments, *owner, name)));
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
  const bool more = arguments.Has("NAME") || arguments.Has("--keep") || arguments.Has("--opt") ||
                    arguments.Has("--every");
  const bool force = arguments.Has("--force");
  const bool bad_name =
      arguments.Has("NAME") && (arguments.Get("NAME").empty() || arguments.Has("--every"));
  if ((action == "create" && subject && !bad_name && !force) ||
      (action == "list" && !more && !force) || (action == "rm" && subject && !more))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      "expected: snapshot create VOLUME [NAME | --every DURATION] [--keep N] [--opt KEY=VALUE], "
      "snapshot list [VOLUME] or snapshot rm NAME [--force]");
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
     .options = {{"ACTION", "", "create, list or rm", kRequired, "create|list|rm"},
                 {"SUBJECT", "", "The volume, for create and list. The snapshot, for rm", kOptional,
                  kVolumes},
                 {"NAME", "",
                  "For create. Default: an automatic one, from the volume and the time"},
                 EveryOption(),
                 KeepOption("automatic snapshots"),
                 {"--opt", "KEY=VALUE", "For create: a parameter for the plugin", kRepeats},
                 {"--force", "", "For rm: forget a failed snapshot that the storage does not have"},
                 TimeoutOption()},
     .examples = {"csi-shim snapshot create pgdata before-upgrade",
                  "csi-shim snapshot create pgdata --every 1d --keep 7",
                  "csi-shim snapshot list pgdata", "csi-shim snapshot rm before-upgrade"}},
    RunSnapshot);

}  // namespace
}  // namespace shim
