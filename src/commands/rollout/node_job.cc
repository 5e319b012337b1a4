#include "commands/rollout/node_job.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include "commands/rollout/image.h"
#include "commands/rollout/messages.h"
#include "commands/wrap/plugin_config.h"
#include "commands/wrap/readiness.h"
#include "commands/wrap/replacement.h"
#include "commands/wrap/swap.h"
#include "commands/wrap/upgrade.h"
#include "csi.pb.h"
#include "engines/swarm/api/session.h"
#include "engines/swarm/api/specs.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace shim::rollout {
namespace {

constexpr char kConfigFile[] = "config.toml";
constexpr absl::Duration kLockPatience = absl::Minutes(3);
constexpr absl::Duration kAgentPatience = absl::Seconds(10);
constexpr absl::Duration kUnmountPatience = absl::Minutes(1);
// When dockerd stops, or someone removes all waiting tasks, their containers end in any order.
constexpr absl::Duration kSignalSpread = absl::Milliseconds(500);
constexpr absl::Duration kMovePatience = absl::Seconds(30);

// Absolute paths then lead to the node's files, and relative ones still to the image's.
absl::Status EnterHost(const Order& order) {
  if (!order.config_text.empty()) RETURN_IF_ERROR(os::ReplaceFile(kConfigFile, order.config_text));
  if (chroot(kHostFolder) != 0) return os::Error("cannot enter the node's root folder");
  return absl::OkStatus();
}

wrap::Request RequestOf(const Order& order) {
  wrap::Request request{
      .action = order.undo ? wrap::Request::Action::kUndo : wrap::Request::Action::kReplace,
      .source = order.has_source ? absl::StrCat("./", kSourceFolder) : order.plugin,
      .name = order.plugin,
      .options = order.options};
  if (!order.config_text.empty()) request.options.config_file = kConfigFile;
  return request;
}

struct NodeJob {
  absl::StatusOr<State> Check(Report& report) const {
    if (wrap::Swap::IsUnfinished(host, order.plugin)) return State::kUnfinished;
    const auto plan = wrap::Replacement::Plan(docker, host, RequestOf(order), console);
    if (absl::IsNotFound(plan.status())) return State::kMissing;
    RETURN_IF_ERROR(plan.status());
    report.changes = plan->Changes();
    if (plan->installed.contents.ShimFile(wrap::kRecipeFile)) return Judge(*plan);
    const auto answer = wrap::CallPlugin(
        host, plan->old, {.method = "/csi.v1.Node/NodeGetInfo", .timeout = absl::Seconds(10)});
    if (::csi::v1::NodeGetInfoResponse info; answer.ok() && info.ParseFromString(*answer)) {
      const auto& segments = info.accessible_topology().segments();
      report.topology = {segments.begin(), segments.end()};
    }
    return Judge(*plan);
  }

  absl::StatusOr<State> Swap(const std::function<void(State)>& report) const {
    ASSIGN_OR_RETURN(wrap::Swap swap, OpenSwap());
    const absl::Status resumed = swap.resumed() ? swap.Enable().status() : absl::OkStatus();
    ASSIGN_OR_RETURN(const auto plan,
                     wrap::Replacement::Plan(docker, host, RequestOf(order), console));
    if (!plan.next) RETURN_IF_ERROR(resumed);
    if (plan.next || !swap.CanRollBack()) {
      if (swap.resumed() && resumed.ok()) swap.Commit();
      ASSIGN_OR_RETURN(const State state, Judge(plan));
      if (state == State::kAsAsked || state == State::kNeeded) return state;
      RETURN_IF_ERROR(AwaitWaitingTasks());
      report(State::kReady);
      RETURN_IF_ERROR(AwaitSignal({kBegin}).status());
      RETURN_IF_ERROR(Exchange(swap, plan, state));
    } else {
      RETURN_IF_ERROR(AwaitWaitingTasks());
    }
    report(State::kUnchecked);
    RETURN_IF_ERROR(KeepOrRollBack(swap, plan.old));
    RemoveEarlierImages(docker);
    if (order.undo)
      docker.Delete(absl::StrCat("/images/", swarm_api::kOwnImage, "?force=1")).IgnoreError();
    return State::kAsAsked;
  }

  absl::Status Exchange(wrap::Swap& swap, const wrap::Replacement& plan, State state) const {
    if (order.bare && absl::IsFailedPrecondition(AwaitUnused(plan.old, kAgentPatience)))
      RETURN_IF_ERROR(Unpublish(plan.old));
    RETURN_IF_ERROR(AwaitUnused(plan.old));
    if (state == State::kBare) Unstage(plan.old);
    if (wrap::Leads(docker, host)) {
      absl::Status moved = Await(kMovePatience, [&] { return CheckMoved(plan.old); });
      if (absl::IsCancelled(moved)) return moved;
      if (!moved.ok()) console.Say(base::Why(moved) + ", and now has to wait for the swap.");
    }

    RETURN_IF_ERROR(swap.Exchange(plan.old, plan.installed, *plan.next));
    if (const auto& dropped = plan.next->settings.dropped; !dropped.empty())
      console.Say("Settings that no longer apply: " + absl::StrJoin(dropped, ", "));
    ASSIGN_OR_RETURN(const bool enabled, swap.Enable());
    if (!enabled) console.Say("The plugin was disabled, and still is.");
    if (enabled && host.manager && !order.undo)
      wrap::AwaitClusterView(host, http::Text(plan.old, {"Id"}));
    return absl::OkStatus();
  }

  // If the command is gone, the swap stays unfinished, so that the next run checks the plugin.
  absl::Status KeepOrRollBack(wrap::Swap& swap, const http::Json& plugin) const {
    ASSIGN_OR_RETURN(const std::string signal, AwaitSignal({kKeep, kRecall}));
    if (signal == kKeep) {
      swap.Commit();
      return absl::OkStatus();
    }
    const absl::Status unused = AwaitUnused(plugin);
    if (unused.ok()) {
      return swap.RollBack(
          absl::UnknownError("the new one did not work, and csi-shim trace --errors may say why"));
    }
    if (!absl::IsCancelled(unused)) swap.Commit();
    return base::Within("the new plugin stays", unused);
  }

  absl::Status AwaitWaitingTasks() const {
    for (const char* role : {kBegin, kKeep, kRecall, kEnd})
      RETURN_IF_ERROR(Await(absl::InfiniteDuration(), [&] { return Find(role); }));
    return absl::OkStatus();
  }

  // The job of a command that was killed may still be finishing.
  absl::StatusOr<wrap::Swap> OpenSwap() const {
    for (const absl::Time end = absl::Now() + kLockPatience;; absl::SleepFor(absl::Seconds(1))) {
      absl::StatusOr<wrap::Swap> swap = wrap::Swap::Open(docker, host, order.plugin, console);
      if (!absl::IsUnavailable(swap.status()) || absl::Now() > end || interrupted()) return swap;
    }
  }

  absl::StatusOr<State> Judge(const wrap::Replacement& plan) const {
    if (!plan.next) return State::kAsAsked;
    const std::string obstacle = wrap::UpgradeObstacle(plan.installed.config, plan.next->config);
    if (!obstacle.empty()) {
      return absl::FailedPreconditionError("this change needs a restart of Docker, because " +
                                           obstacle +
                                           ": follow the steps by hand in docs/upgrade.md");
    }
    const std::string rootfs = host.plugins + "/" + http::Text(plan.old, {"Id"}) + "/rootfs";
    RETURN_IF_ERROR(wrap::PlanData(rootfs, plan.installed, *plan.next).status());
    if (order.undo && wrap::SwarmNeedsShim(docker, host, plan.old)) return State::kNeeded;
    return plan.installed.contents.ShimFile(wrap::kRecipeFile) ? State::kWrapped : State::kBare;
  }

  absl::Status Await(absl::Duration patience, const std::function<absl::Status()>& check) const {
    for (const absl::Time end = absl::Now() + patience;; absl::SleepFor(absl::Milliseconds(100))) {
      absl::Status status = check();
      if (interrupted()) return absl::CancelledError("the job was stopped");
      if (status.ok() || absl::Now() > end) return status;
    }
  }

  absl::Status AwaitUnused(const http::Json& plugin,
                           absl::Duration patience = kUnmountPatience) const {
    return Await(patience, [&] { return wrap::CheckUnused(docker, host, plugin); });
  }

  // The one of `roles` that comes. CANCELLED if kEnd comes instead, or with it.
  absl::StatusOr<std::string> AwaitSignal(const std::vector<const char*>& roles) const {
    const auto has_come = [&](const char* one) { return absl::IsNotFound(Find(one)); };
    auto signal = roles.end();
    RETURN_IF_ERROR(Await(absl::InfiniteDuration(), [&] {
      signal = std::ranges::find_if(roles, has_come);
      return signal != roles.end() || has_come(kEnd) ? absl::OkStatus()
                                                     : absl::UnavailableError("not yet");
    }));
    if (signal != roles.end()) absl::SleepFor(kSignalSpread);
    if (signal == roles.end() || has_come(kEnd) || interrupted())
      return absl::CancelledError("it was called off");
    return *signal;
  }

  // The container of the waiting task with that role.
  absl::Status Find(const char* role) const {
    const std::string filters =
        docker::Where({{"label", absl::StrCat(swarm_api::kRoleLabel, "=", role)},
                       {"label", absl::StrCat(swarm_api::kDriverLabel, "=", order.plugin)}});
    ASSIGN_OR_RETURN(const http::Json found, docker.Get("/containers/json" + filters));
    return found.empty() ? absl::NotFoundError("it does not run") : absl::OkStatus();
  }

  // Swarm's leader can overwrite its record with an old copy. The agent then mounts a volume again
  // after it has reported the unmount, and is never told to undo that.
  absl::Status Unpublish(const http::Json& plugin) const {
    RETURN_IF_ERROR(
        Await(kUnmountPatience, [&] { return wrap::CheckNoContainer(docker, host, plugin); }));
    console.Say("Unpublishing the volumes that Swarm has left mounted.");
    for (const auto& [id, csi_id] : order.volumes) {
      ::csi::v1::NodeUnpublishVolumeRequest request;
      request.set_volume_id(csi_id);
      request.set_target_path(absl::StrCat(wrap::kPublishedFolder, "/", id));
      Release(plugin, "NodeUnpublishVolume", request);
    }
    return absl::OkStatus();
  }

  // Swarm has sent no unstage, and a strict plugin lets no volume move without it.
  void Unstage(const http::Json& plugin) const {
    for (const auto& [id, csi_id] : order.volumes) {
      ::csi::v1::NodeUnstageVolumeRequest request;
      request.set_volume_id(csi_id);
      request.set_staging_target_path("/data/staged/" + id);
      Release(plugin, "NodeUnstageVolume", request);
    }
  }

  template <typename Request>
  void Release(const http::Json& plugin, const std::string& method, const Request& request) const {
    const absl::Status answer = wrap::CallPlugin(host, plugin,
                                                 {.method = "/csi.v1.Node/" + method,
                                                  .body = request.SerializeAsString(),
                                                  .timeout = absl::Seconds(30)})
                                    .status();
    if (!answer.ok() && !absl::IsUnimplemented(answer) && !absl::IsNotFound(answer))
      console.Say(
          absl::StrCat(method, " of ", request.volume_id(), " failed: ", base::Why(answer)));
  }

  // The volumes that leave the leader need its plugin to get to their next node. One that no other
  // node can reach waits for this one instead.
  absl::Status CheckMoved(const http::Json& plugin) const {
    const swarm_api::Session session(docker.endpoint(), order.plugin);
    for (const auto& [id, csi_id] : order.volumes) {
      const absl::StatusOr<swarm::Volume> volume = session.InspectVolume(id);
      if (!volume.ok()) continue;
      for (const swarm::Publication& publication : volume->publications) {
        if (publication.phase == swarm::Phase::kInUse ||
            (publication.phase == swarm::Phase::kAttaching &&
             wrap::IsOutOfReach(host, plugin, volume->name)))
          continue;
        return absl::UnavailableError("The volume " + volume->name + " has not finished its move");
      }
    }
    return absl::OkStatus();
  }

  const Order& order;
  const docker::Client& docker;
  const wrap::Host& host;
  const std::function<bool()>& interrupted;
  const wrap::Console& console;
};

}  // namespace

void RunNodeJob(const std::string& order, const std::string& version,
                const std::function<bool()>& interrupted, const wrap::Console& console) {
  std::function<bool()> is_unfinished = [] { return true; };
  Report whole = {.version = version};
  const auto report = [&](const absl::StatusOr<State>& state) {
    whole.state = state.value_or(is_unfinished() ? State::kUnfinished : State::kMissing);
    whole.error = base::Why(state.status());
    console.out << Encode(whole) << '\n' << std::flush;
  };
  report([&]() -> absl::StatusOr<State> {
    ASSIGN_OR_RETURN(const Order decoded, DecodeOrder(order));
    RETURN_IF_ERROR(EnterHost(decoded));
    ASSIGN_OR_RETURN(http::Endpoint endpoint, docker::FindEndpoint("", {}));
    const docker::Client docker(std::move(endpoint));
    ASSIGN_OR_RETURN(const wrap::Host host, wrap::FindHost(docker));
    is_unfinished = [host, plugin = decoded.plugin] {
      return wrap::Swap::IsUnfinished(host, plugin);
    };
    const NodeJob job{decoded, docker, host, interrupted, console};
    return decoded.swap ? job.Swap(report) : job.Check(whole);
  }());
}

}  // namespace shim::rollout
