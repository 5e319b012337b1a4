#include "engines/nomad/explain/waits.h"

#include <algorithm>

#include "core/model/report.h"
#include "engines/nomad/explain/advice.h"
#include "lib/base/text.h"

namespace shim::nomad {
namespace {

using State = Unstarted::State;

constexpr absl::Duration kLastingError = absl::Seconds(5);
constexpr char kFixError[] = "fix what the error names; Nomad then tries again by itself";

struct Obstacle {
  std::string cause;
  std::string text;
  std::string remedy;
  std::string error;
  std::string host;
};

struct Scene {
  const Link& link;
  const ClusterView& view;
  const Membership& members;
  const Waiters& waiting;
  const Outages& outages;
  const Unstarted& unstarted;
};

Obstacle Busy(const Scene& scene, const Allocation& holder) {
  const Allocation& waiter = scene.unstarted.allocation;
  const std::string node = scene.members.NameOf(holder.node_id, "");
  const std::string text = "it allows one writer, and " + Mention(holder) + " has it on " + node;
  if (waiter.told_to_stop) {
    return {"stopped",
            "it was stopped, and still asks for the volume, which Nomad's log calls \"volume max "
            "claims reached\": " +
                text,
            "restart Nomad's client on " + scene.members.NameOf(waiter.node_id, "") +
                "; its other allocations go on running"};
  }
  if (scene.members.Of(holder.node_id, "") != Presence::kUp) {
    return {"node-down", text + ", which is not ready",
            DeclareGone(scene.members, "", holder.node_id, "")};
  }
  if (holder.told_to_stop) {
    // With a kill_signal, Nomad tries for minutes to kill a container that a reboot has ended.
    return {"unmount", text + " until it has stopped",
            "if that takes longer than its kill_timeout, read Nomad's log on " + node +
                "; if its container has exited, or was only created, remove it with docker rm, and "
                "Nomad ends it "
                "at its next try"};
  }
  if (holder.job != waiter.job) return {"busy", text, "stop that job: " + StopJob(holder.job)};
  return {"busy", text + "; Nomad's log calls this \"volume max claims reached\"",
          "run the job without canaries, and give each of its groups a volume of its own"};
}

std::optional<Obstacle> MountInTheWay(const Scene& scene, const VolumeState& state) {
  for (const Mount& mount : state.mounts) {
    const bool own_node = mount.node_id == scene.unstarted.allocation.node_id;
    if (mount.revoked && own_node) {
      return Obstacle{"unmount", "it was taken from this node, which has yet to drop its old mount",
                      "none needed: that follows the end of its old allocation", mount.error,
                      scene.members.NameOf(mount)};
    }
    const auto placed = scene.view.nodes.find(scene.unstarted.allocation.node_id);
    if (mount.revoked && placed != scene.view.nodes.end() && placed->second.csi_id == mount.node &&
        scene.members.Of(mount.node_id, "") == core::Presence::kAway &&
        state.AttachmentTo(mount.node) == nullptr && scene.link.attaches) {
      return Obstacle{"unmount",
                      "it was taken from an earlier node with this CSI ID, which may be the same "
                      "machine with its old mount",
                      "once that machine has been rebuilt or restarted: " + Purge(mount.node_id)};
    }
    if (const auto left = LeftMounted(scene.members, state, mount); left && !mount.fenced)
      return Obstacle{"unmount", left->text, left->remedy, mount.error, left->host};
  }
  const std::vector<const Node*> away = scene.outages.AwayNodesOf(state);
  if (away.empty()) return std::nullopt;
  const core::Notice notice = scene.outages.ProspectOf(state, *away.front()).notice;
  return Obstacle{notice.topic, notice.text, notice.remedy};
}

std::optional<Obstacle> ClaimInTheWay(const Scene& scene, const Volume& volume) {
  const VolumeState& state = scene.view.Of(volume.csi_id);
  const auto is_own = [&](const Allocation& one) {
    return one.id == scene.unstarted.allocation.id;
  };
  if (!volume.one_writer || std::ranges::any_of(volume.claims, is_own)) return std::nullopt;
  for (const Allocation& claim : volume.claims) {
    // Of the volumes of a blocked group, this one has found its allocation.
    const bool served =
        scene.unstarted.state == State::kBlocked && claim.job == scene.unstarted.allocation.job;
    if (!claim.ended && !served) return Busy(scene, claim);
  }
  if (const std::optional<Obstacle> mount = MountInTheWay(scene, state)) return mount;
  const Verdict verdict = Judge(volume, state.attachments, scene.members, scene.link.attaches);
  if (verdict.kind == Verdict::Kind::kFine) return std::nullopt;
  const core::Notice& notice = verdict.notice;
  if (verdict.kind != Verdict::Kind::kKept) return Obstacle{"detach", notice.text, notice.remedy};
  return Obstacle{notice.topic == kNoPluginTopic ? notice.topic : "node-down", notice.text,
                  notice.remedy};
}

// For an allocation that has its claim.
std::optional<Obstacle> StepInTheWay(const Scene& scene, const Volume& volume) {
  const Allocation& waiter = scene.unstarted.allocation;
  const VolumeState& state = scene.view.Of(volume.csi_id);
  if (std::ranges::count(volume.claims, waiter.id, &Allocation::id) == 0) return std::nullopt;
  // It also explains why the plugin refuses the attach.
  if (const auto other = MountInTheWay(scene, state); other && volume.one_writer) return other;
  const std::string node = scene.members.NameOf(waiter.node_id, "");
  const auto attach = std::ranges::find(state.attachments, waiter.node_id, &Attachment::node_id);
  const bool recorded = attach != state.attachments.end();
  if (scene.link.attaches && (!recorded || !attach->settled || !attach->error.empty())) {
    Obstacle obstacle = {"attach", "its attach has not succeeded yet"};
    if (recorded && !attach->error.empty()) obstacle.error = attach->error;
    if (!obstacle.error.empty()) obstacle.remedy = kFixError;
    return obstacle;
  }
  const auto mount = std::ranges::find(state.mounts, waiter.node_id, &Mount::node_id);
  const std::string error = mount == state.mounts.end() ? "" : mount->error;
  return Obstacle{"mount", "it is not mounted yet", error.empty() ? "" : kFixError, error, node};
}

std::optional<Obstacle> PluginInTheWay(const Scene& scene) {
  const std::string& placed = scene.unstarted.allocation.node_id;
  const auto serves = [&](const auto& node) {
    return node.second.status == Node::Status::kReady && node.second.node_plugin &&
           (placed.empty() || node.first == placed);
  };
  const bool none = std::ranges::none_of(scene.view.nodes, serves);
  for (const auto& [node_id, failed] : scene.waiting.failed_plugins()) {
    // Nomad names the nodes that it turned down for want of the plugin.
    if (!none && scene.unstarted.reason.find(node_id) == std::string::npos) continue;
    const core::Notice notice = NotHealthy(scene.members.NameOf(node_id, ""), failed);
    return Obstacle{"no-plugin", notice.text, notice.remedy};
  }
  const auto says = [&](const char* words) {
    return scene.unstarted.reason.find(words) != std::string::npos;
  };
  // A node that lacks room has passed the check for the plugin.
  if (!none && (says(" is missing from client ") || says(" is unhealthy on client ")) &&
      !says("not enough ") && !says("maximum number of volumes")) {
    return Obstacle{"no-plugin", "the nodes that could take it have no healthy plugin",
                    "run the plugin's node job there, or make a node that has it eligible"};
  }
  if (!none) return std::nullopt;
  return Obstacle{
      "no-plugin",
      placed.empty() ? "no node has a healthy plugin" : "that node has no healthy plugin",
      "run the plugin's node job, and read its log if it runs already"};
}

std::string StepOf(const std::string& failure) {
  return failure.find("controller publish") == std::string::npos ? "mount" : "attach";
}

Obstacle Failed(const Unstarted& unstarted) {
  const std::string step = StepOf(unstarted.reason);
  return {step, "it has failed, as its " + step + " did",
          "fix what the error names, and then: " + Reschedule(unstarted.allocation.job) +
              "; if the job forbids rescheduling, allow that first",
          unstarted.reason};
}

// Sets the volume that is in the way, if it is not the first.
Obstacle ObstacleOf(const Scene& scene, const Waiter& waiter, std::string& volume_name) {
  if (!waiter.missing.empty()) {
    const VolumeName& name = waiter.missing.front();
    volume_name = name.id;
    return {"no-volume", "the namespace " + name.space + " has no volume with that ID",
            "create or register it, and then: " + Reschedule(scene.unstarted.allocation.job)};
  }
  for (const VolumeName& name : waiter.volumes) {
    const Volume* volume = scene.view.Find(name);
    if (scene.unstarted.state != State::kFailed || volume == nullptr || !volume->one_writer)
      continue;
    const std::optional<Obstacle> mount = MountInTheWay(scene, scene.view.Of(volume->csi_id));
    if (!mount || mount->cause != "node-down") continue;
    volume_name = name.id;
    return *mount;
  }
  if (scene.unstarted.state == State::kFailed) return Failed(scene.unstarted);
  std::optional<Obstacle> found;
  // Nomad takes each step for all volumes before the next, so an error tells most.
  for (const auto find : {ClaimInTheWay, StepInTheWay}) {
    for (const VolumeName& name : waiter.volumes) {
      const Volume* volume = scene.view.Find(name);
      const std::optional<Obstacle> obstacle = volume ? find(scene, *volume) : std::nullopt;
      if (!obstacle || (found && (obstacle->error.empty() || !found->error.empty()))) continue;
      found = obstacle;
      volume_name = name.id;
    }
    if (found && find == ClaimInTheWay) return *found;
  }
  if (found && !found->error.empty()) return *found;
  if (const std::optional<Obstacle> plugin = PluginInTheWay(scene)) return *plugin;
  // Where each allocation fails in turn, the newest has no error yet.
  if (!waiter.earlier_failure.empty() && (!found || found->remedy.empty())) {
    const std::string step = StepOf(waiter.earlier_failure);
    return {step, "it tries again after the " + step + " has failed for the allocation before it",
            kFixError, waiter.earlier_failure};
  }
  return found.value_or(
      Obstacle{"engine", "the shim finds nothing wrong with the volume",
               "see what Nomad says: " + JobStatus(scene.unstarted.allocation.job)});
}

// A newer version of a job does not mark the failed allocation that it takes the place of.
bool IsReplaced(const ClusterView& view, const Waiter& waiter) {
  const Allocation& failed = waiter.unstarted.allocation;
  const auto succeeds = [&](const Allocation& claim) {
    return !claim.ended && claim.job == failed.job && claim.name == failed.name;
  };
  return waiter.unstarted.state == State::kFailed &&
         std::ranges::any_of(waiter.volumes, [&](const VolumeName& name) {
           const Volume* volume = view.Find(name);
           return volume != nullptr && std::ranges::any_of(volume->claims, succeeds);
         });
}

}  // namespace

void DescribeWaits(const Link& link, const Watcher& watcher, const Waiters& waiting,
                   const Outages& outages, core::Report& report) {
  if (!watcher.IsFresh()) return;
  const std::shared_ptr<const ClusterView> view = watcher.view();
  const Membership members = watcher.MembershipOf(view->nodes);
  for (const auto& [node_id, failed] : waiting.failed_plugins())
    report.notices.push_back(NotHealthy(members.NameOf(node_id, ""), failed));
  for (const Waiter& waiter : waiting.waiters()) {
    if (IsReplaced(*view, waiter)) continue;
    const Unstarted& unstarted = waiter.unstarted;
    const Allocation& allocation = unstarted.allocation;
    const bool blocked = unstarted.state == State::kBlocked;
    core::Wait& wait = report.waits.emplace_back();
    wait.task =
        blocked ? "group " + allocation.job.id + "." + unstarted.group : Mention(allocation);
    wait.service = allocation.job.id;
    if (!blocked) wait.node = members.NameOf(allocation.node_id, "");
    wait.since = waiter.since;
    for (const VolumeName& name : waiter.volumes) wait.volumes.push_back(name.id);
    wait.volume = wait.volumes.front();
    Obstacle obstacle =
        ObstacleOf({link, *view, members, waiting, outages, unstarted}, waiter, wait.volume);
    if (obstacle.error != unstarted.reason) wait.engine_says = unstarted.reason;
    wait.cause = std::move(obstacle.cause);
    wait.text = std::move(obstacle.text);
    wait.remedy = std::move(obstacle.remedy);
    wait.error = std::move(obstacle.error);
    wait.host = std::move(obstacle.host);
    const absl::Duration age = report.now - wait.since;
    wait.stuck = unstarted.state == State::kFailed || age >= core::kLongWait ||
                 (!wait.error.empty() && age >= kLastingError);
  }
  std::ranges::stable_sort(report.waits, {}, &core::Wait::since);
}

}  // namespace shim::nomad
