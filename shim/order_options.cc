#include "order_options.h"

#include <absl/strings/numbers.h>

#include "commands/mover/docker_platform.h"
#include "commands/mover/nomad_platform.h"
#include "disk_options.h"
#include "interrupts.h"
#include "lib/base/log.h"

namespace shim {
namespace {

constexpr absl::Duration kShortestPeriod = absl::Seconds(10);

absl::StatusOr<Engine> NomadEngine(std::vector<std::string> drivers) {
  const nomad_api::Access access = nomad_api::OperatorAccess(os::Environment());
  RETURN_IF_ERROR(access.endpoint.status());
  return Engine{mover::MakeNomadPlatform(access), std::move(drivers), /*nomad=*/true};
}

}  // namespace

absl::StatusOr<std::vector<Engine>> EnginesFor(const Arguments& arguments) {
  const absl::StatusOr<std::vector<inspect::Plugin>> plugins = InventoryFor(arguments);
  if (NamedStateDir(arguments)) RETURN_IF_ERROR(plugins.status());
  const absl::StatusOr<http::Endpoint> docker = docker::FindEndpoint("", os::Environment());
  std::vector<Engine> engines;
  std::vector<std::string> in_swarm;
  std::vector<std::string> in_nomad;
  for (const inspect::Plugin& plugin : plugins.value_or(std::vector<inspect::Plugin>())) {
    const api::Shim& shim = plugin.shim();
    if (!shim.running() || shim.driver().empty()) continue;
    if (IsNomads(plugin)) {
      in_nomad.push_back(shim.driver());
    } else if (shim.standalone()) {
      RETURN_IF_ERROR(docker.status());
      RETURN_IF_ERROR(disks::CheckStoreIsInReach(shim));
      engines.push_back(
          {.platform = mover::MakeHostPlatform(*docker, shim.driver(), shim.state_dir()),
           .drivers = {shim.driver()},
           .standalone = true});
    } else {
      if (shim.node_only())
        return absl::FailedPreconditionError("this node is a worker: run this on a manager");
      in_swarm.push_back(shim.driver());
    }
  }
  const bool has_address = !os::Environment()["NOMAD_ADDR"].empty();
  if (!in_swarm.empty() || (engines.empty() && in_nomad.empty() && !has_address)) {
    RETURN_IF_ERROR(docker.status());
    engines.push_back({mover::MakeSwarmPlatform(*docker, ""), in_swarm});
  }
  if (engines.empty() || (!in_nomad.empty() && has_address)) {
    ASSIGN_OR_RETURN(engines.emplace_back(), NomadEngine(in_nomad));
  }
  return engines;
}

absl::StatusOr<Located> Locate(const std::vector<Engine>& engines, const std::string& volume) {
  absl::Status missing;
  for (const Engine& engine : engines) {
    const auto found = engine.platform->Find(engine.platform->FullName(volume));
    if (found.ok()) return Located{engine, *found};
    if (missing.ok() || absl::IsNotFound(missing)) missing = found.status();
  }
  return missing;
}

absl::StatusOr<Engine> SetTarget(const Arguments& arguments, const std::vector<Engine>& engines,
                                 const std::string& target, mover::pb::Request& request) {
  ASSIGN_OR_RETURN(const auto options, arguments.Pairs("--opt"));
  request.mutable_options()->insert(options.begin(), options.end());
  const absl::StatusOr<Located> found = Locate(engines, target);
  if (found.ok()) {
    request.set_target(found->volume.name);
    request.set_target_driver(found->volume.driver);
    return found->engine;
  }
  if (!absl::IsNotFound(found.status())) return found.status();
  if (!arguments.Has("--driver"))
    return absl::NotFoundError(base::Why(found.status()) + "; to create it, add --driver PLUGIN");
  absl::StatusOr<std::string> driver;
  for (const Engine& engine : engines) {
    driver = engine.platform->FindDriver(arguments.Get("--driver"));
    if (!driver.ok()) continue;
    request.set_target(engine.platform->FullName(target));
    request.set_target_driver(*driver);
    return engine;
  }
  return driver.status();
}

Option EveryOption() {
  return {"--every", "DURATION", "For create: have the cluster repeat it, as with 6h or 1d"};
}

Option KeepOption(const std::string& what) {
  return {"--keep", "N", "After create, remove all but the volume's N newest " + what};
}

absl::StatusOr<absl::Duration> ReadSchedule(const Arguments& arguments,
                                            mover::pb::Request& request) {
  int keep = 0;
  if (arguments.Has("--keep") && (!absl::SimpleAtoi(arguments.Get("--keep"), &keep) || keep < 1))
    return absl::InvalidArgumentError("--keep: expected 1 or more");
  request.set_keep(keep);
  if (!arguments.Has("--every")) return absl::ZeroDuration();
  absl::StatusOr<absl::Duration> every = config::ParseDuration(arguments.Get("--every"));
  RETURN_IF_ERROR(base::Within("--every", every.status()));
  if (*every >= kShortestPeriod) return every;
  return absl::InvalidArgumentError("--every: expected at least 10s");
}

absl::StatusOr<disks::Patience> OrderPatience(const Arguments& arguments) {
  ASSIGN_OR_RETURN(disks::Patience patience, PatienceFor(arguments));
  if (!arguments.Has("--timeout")) patience.deadline = absl::InfiniteFuture();
  patience.interrupted = CatchInterrupts();
  return patience;
}

absl::Status Conclude(const mover::pb::Outcome& outcome) {
  for (const std::string& warning : outcome.warnings()) base::Log("warning: " + warning);
  return outcome.error().empty() ? absl::OkStatus()
                                 : absl::FailedPreconditionError(outcome.error());
}

absl::Status KeepSchedule(const Arguments& arguments, const Located& source,
                          const mover::pb::Request& request, absl::Duration every) {
  if (every == absl::ZeroDuration()) return absl::OkStatus();
  const auto order = mover::Schedule(*source.engine.platform, source.volume.driver, request, every);
  RETURN_IF_ERROR(base::Within("it is made, but its schedule is not stored", order.status()));
  if (arguments.Has("--json")) return absl::OkStatus();
  inspect::Terminal::OnStandardOutput().Line(
      {"The cluster repeats it every ", arguments.Get("--every"),
       ", until you run: ", inspect::CommandFor("schedule rm", order->name())});
  return absl::OkStatus();
}

}  // namespace shim
