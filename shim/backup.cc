#include <absl/strings/ascii.h>

#include <iostream>

#include "commands/mover/restic.h"
#include "order_options.h"
#include "proxy/config/values.h"
#include "state_options.h"

namespace shim {
namespace {

using mover::pb::Outcome;
using mover::pb::Request;

// The engine, and the plugin whose shim carries the request out.
struct Carrier {
  Engine engine;
  std::string driver;
};

absl::Status CheckOperands(const Arguments& arguments) {
  const std::string action = arguments.Get("ACTION");
  const bool subject = !arguments.Get("SUBJECT").empty();
  const bool target = !arguments.Get("TARGET").empty();
  const bool creates = arguments.Has("--to") || arguments.Has("--every") ||
                       arguments.Has("--keep") || arguments.Has("--stop");
  const bool reads = arguments.Has("--from") && !creates;
  if ((action == "create" && subject && !target && arguments.Has("--to") &&
       !arguments.Has("--from")) ||
      (action == "list" && !target && reads) || (action == "rm" && subject && !target && reads) ||
      (action == "restore" && subject && target && reads)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "expected: backup create VOLUME --to REPOSITORY, or with --from REPOSITORY: backup list "
      "[VOLUME], backup restore BACKUP TARGET or backup rm BACKUP");
}

absl::StatusOr<Request> RequestOf(const Arguments& arguments) {
  static const std::map<std::string, std::string> kKinds = {
      {"create", "backup"}, {"list", "list"}, {"restore", "restore"}, {"rm", "forget"}};
  Request request;
  request.set_kind(kKinds.at(arguments.Get("ACTION")));
  request.set_repository(arguments.Get("--to", arguments.Get("--from")));
  RETURN_IF_ERROR(mover::restic::CheckRepository(request.repository()));
  for (const std::string& secret : arguments.All("--secret"))
    request.add_secrets(admin::Utf8(secret));
  if (request.kind() != "backup") request.set_subject(admin::Utf8(arguments.Get("SUBJECT")));
  request.set_stop(arguments.Has("--stop"));
  request.set_image(admin::Utf8(arguments.Get("--image")));
  const absl::StatusOr<int64_t> memory = config::ParseSize(arguments.Get("--memory", "0"));
  RETURN_IF_ERROR(base::Within("--memory", memory.status()));
  request.set_memory_mib(static_cast<int32_t>(std::min<int64_t>(*memory >> 20, INT32_MAX)));
  return request;
}

// Before the request is stored, since a secret may have been given in the place of its name.
absl::Status CheckSecrets(const Engine& engine, const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto keys, engine.platform->tasks().KeysOf(arguments.All("--secret")));
  if (std::ranges::count(keys, "RESTIC_PASSWORD") == 1) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "give the repository's password once, with --secret RESTIC_PASSWORD=NAME-OF-A-SECRET");
}

// Any plugin's shim can read a repository.
absl::StatusOr<Carrier> AnyCarrier(const Arguments& arguments, const std::vector<Engine>& engines) {
  for (const Engine& engine : engines) {
    if (!arguments.Has("--driver") && !engine.drivers.empty())
      return Carrier{engine, engine.drivers[0]};
    if (!arguments.Has("--driver")) continue;
    const absl::StatusOr<std::string> driver =
        engine.platform->FindDriver(arguments.Get("--driver"));
    if (driver.ok()) return Carrier{engine, *driver};
    if (&engine == &engines.back()) return driver.status();
  }
  return absl::InvalidArgumentError("no shim runs on this host, so name any plugin with --driver");
}

bool AgreesToStop(const Arguments& arguments, const Outcome& outcome) {
  if (arguments.Has("--json") || isatty(STDIN_FILENO) == 0) return false;
  const auto terminal = inspect::Terminal::OnStandardOutput();
  terminal.Line({outcome.error(), "."});
  terminal.Line(
      {arguments.Has("--every") ? "Stop that for each backup" : "Stop that for the backup",
       ", and start it again afterwards? [y/N]"});
  terminal.Flush();
  std::string answer;
  std::getline(std::cin, answer);
  absl::AsciiStrToLower(&answer);
  return answer == "y" || answer == "yes";
}

void PrintTable(const inspect::Terminal& terminal, const Outcome& outcome) {
  std::vector<inspect::Row> rows = {{"BACKUP", "VOLUME", "TIME", "AGE", "SIZE"}};
  for (const mover::pb::Backup& one : outcome.backups()) {
    const absl::Time time = admin::TimeOf(one.time());
    rows.push_back({one.id(), one.volume(),
                    absl::FormatTime("%Y-%m-%d %H:%M:%S UTC", time, absl::UTCTimeZone()),
                    inspect::Age(absl::Now() - time),
                    base::SizeText(static_cast<int64_t>(one.size_bytes()))});
  }
  rows.size() == 1 ? terminal.Line({"No backups."}) : terminal.Table(rows);
}

absl::Status Report(const Arguments& arguments, const Outcome& outcome) {
  const std::string action = arguments.Get("ACTION");
  const auto terminal = inspect::Terminal::OnStandardOutput();
  if (arguments.Has("--json")) terminal.Json(outcome);
  if (const absl::Status failed = Conclude(outcome); !failed.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "backup ", action, " has failed: ", base::Why(failed),
        outcome.needs_stop() ? "; add --stop to have that stopped for the backup" : ""));
  }
  if (arguments.Has("--json")) return absl::OkStatus();
  if (action == "list") {
    PrintTable(terminal, outcome);
    return absl::OkStatus();
  }
  for (const std::string& id : outcome.removed())
    terminal.Line({"The backup ", id, " is removed."});
  for (const mover::pb::Backup& one : outcome.backups()) {
    terminal.Line(
        {"The backup ", one.id(), " of ", one.volume(), ", with ",
         base::SizeText(static_cast<int64_t>(one.size_bytes())), ", is ",
         action == "create" ? "made" : (action == "rm" ? "removed" : "restored and checked"), "."});
  }
  return absl::OkStatus();
}

absl::Status Create(const Arguments& arguments, const std::vector<Engine>& engines,
                    Request request) {
  ASSIGN_OR_RETURN(const absl::Duration every, ReadSchedule(arguments, request));
  ASSIGN_OR_RETURN(const Located source, Locate(engines, arguments.Get("SUBJECT")));
  RETURN_IF_ERROR(CheckSecrets(source.engine, arguments));
  request.set_source(source.volume.name);
  ASSIGN_OR_RETURN(const disks::Patience patience, OrderPatience(arguments));
  const auto once = [&] {
    return mover::CarryOutOnce(*source.engine.platform, source.volume.driver, request, patience);
  };
  ASSIGN_OR_RETURN(Outcome outcome, once());
  if (outcome.needs_stop() && AgreesToStop(arguments, outcome) && !patience.interrupted()) {
    request.set_stop(true);
    ASSIGN_OR_RETURN(outcome, once());
  }
  RETURN_IF_ERROR(Report(arguments, outcome));
  return KeepSchedule(arguments, source, request, every);
}

absl::Status RunBackup(const Arguments& arguments) {
  RETURN_IF_ERROR(CheckOperands(arguments));
  ASSIGN_OR_RETURN(Request request, RequestOf(arguments));
  ASSIGN_OR_RETURN(const std::vector<Engine> engines, EnginesFor(arguments));
  if (request.kind() == "backup") return Create(arguments, engines, request);
  Carrier carrier;
  if (request.kind() == "restore") {
    ASSIGN_OR_RETURN(carrier.engine,
                     SetTarget(arguments, engines, arguments.Get("TARGET"), request));
    carrier.driver = request.target_driver();
  } else {
    ASSIGN_OR_RETURN(carrier, AnyCarrier(arguments, engines));
  }
  RETURN_IF_ERROR(CheckSecrets(carrier.engine, arguments));
  ASSIGN_OR_RETURN(const disks::Patience patience, OrderPatience(arguments));
  ASSIGN_OR_RETURN(const Outcome outcome, mover::CarryOutOnce(*carrier.engine.platform,
                                                              carrier.driver, request, patience));
  return Report(arguments, outcome);
}

std::vector<Option> Options() {
  return {
      {"ACTION", "", "create, list, restore or rm", kRequired, "create|list|restore|rm"},
      {"SUBJECT", "", "The volume, or the backup's ID. For restore, a volume stands for its latest",
       kOptional, kVolumes},
      {"TARGET", "", "For restore: a volume that is empty", kOptional, kVolumes},
      {"--to", "REPOSITORY", "For create: a restic repository, which is made if it is missing"},
      {"--from", "REPOSITORY", "For list, restore and rm"},
      {"--secret", "[KEY=]NAME", "A secret of the engine, which restic gets as the variable KEY",
       kRepeats},
      EveryOption(),
      KeepOption("backups"),
      {"--stop", "", "For create: stop the volume's writers for that time, and use no snapshot"},
      {"--driver", "PLUGIN", "For restore: create the target with this plugin, if it is missing"},
      {"--opt", "KEY=VALUE", "An option for that", kRepeats},
      {"--image", "IMAGE",
       absl::StrCat("With sh and restic 0.17 or later. Default: ", mover::restic::kDefaultImage)},
      {"--memory", "SIZE", "On Nomad, restic's memory. Default: 512M"},
      {"--timeout", "DURATION", "Then cancel it. Default: none"}};
}

const bool kBackupRegistered = RegisterInspecting(
    {.name = "backup",
     .summary = "Back a volume up to other storage with restic, and restore it on any cluster",
     .options = Options(),
     .examples =
         {"csi-shim backup create pgdata --to s3:s3.example.com/backups --every 1d --keep 7 "
          "--secret RESTIC_PASSWORD --secret AWS_ACCESS_KEY_ID --secret AWS_SECRET_ACCESS_KEY",
          "csi-shim backup list --from rest:https://backups.example.com --secret RESTIC_PASSWORD",
          "csi-shim backup restore pgdata pgdata-2 --driver disks --from "
          "rest:https://backups.example.com --secret RESTIC_PASSWORD"}},
    RunBackup);

}  // namespace
}  // namespace shim
