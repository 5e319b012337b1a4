// Nomad's client: the life of one allocation.
#include <absl/strings/str_cat.h>

#include "core/calls/history.h"
#include "models/nomad.h"

namespace shim::sim {

using core::Answer;
using core::Method;

core::Request Nomad::NodeRequest(Method method, const Allocation& allocation) const {
  const nomad::VolumeName& name = allocation.volume;
  core::Request request = {.method = method, .volume_id = allocation.csi_id};
  const char* mode = allocation.reads ? "/ro" : "/rw";
  if (storage_.kind.stages && method != Method::kUnpublish) {
    request.staging_path =
        absl::StrCat("/csi/staging/", options.current ? name.space + "/" : "", name.id, mode);
  }
  if (method == Method::kPublish || method == Method::kUnpublish) {
    request.target_path = absl::StrCat("/csi/per-alloc/", allocation.id, "/", name.id, mode);
  }
  request.has_publish_context = method == Method::kStage || method == Method::kPublish;
  return request;
}

async::Task<> Nomad::Reach(const Host& host) {
  while (!host.IsReachable()) co_await changed_.Wait();
}

// The claim is written before the attach, and stays if that fails.
async::Task<bool> Nomad::Claim(Allocation& allocation) {
  absl::Duration pause;
  while (true) {
    co_await async::Sleep(pause);
    pause = core::Doubled(pause, absl::Seconds(2), absl::Minutes(1));
    co_await Reach(*allocation.host);
    const auto found = volumes.find(allocation.volume);
    if (allocation.told_to_stop || found == volumes.end()) co_return false;
    Volume& volume = found->second;
    if (!volume.holders.contains(allocation.id)) {
      if (volume.single_node && !volume.holders.empty()) continue;
      volume.holders[allocation.id] = false;
    }
    Wrote(&volume);
    if (!storage_.kind.attaches) co_return true;
    core::Request attach = {.method = Method::kAttach,
                            .volume_id = volume.csi_id,
                            .node_id = allocation.host->node.name,
                            .access = volume.single_node ? core::Access::kSingleNodeWriter
                                                         : core::Access::kMultiNodeMultiWriter};
    if (volume.secret) attach.secret_names = {"password"};
    const Answer answer = co_await CallController(attach);
    if (answer.code == core::Code::kFailedPrecondition) continue;
    if (!answer.ok()) allocation.error = "controller publish: " + answer.message;
    co_return answer.ok();
  }
}

async::Task<bool> Nomad::Mount(Allocation& allocation) {
  Host& host = *allocation.host;
  const int boot = host.boots;
  for (const Method method : {Method::kStage, Method::kPublish}) {
    core::Request request = NodeRequest(method, allocation);
    const bool mounted = storage_.mounts[host.node.name].contains(request.staging_path);
    if (method == Method::kStage && (!storage_.kind.stages || mounted)) continue;
    const Volume* volume = Claimed(allocation);
    if (volume == nullptr || allocation.exposed || host.boots != boot || !host.registered)
      co_return false;
    if (volume->one_writer) request.access = core::Access::kMultiNodeSingleWriter;
    if (volume->single_node) request.access = core::Access::kSingleNodeWriter;
    host.losses_before.emplace(allocation.csi_id, host.machine->losses);
    const Answer answer = co_await host.machine->Call(request, absl::Minutes(2));
    // A detach that is still on its way may come between this allocation's end and its unmount.
    if (detaching_.contains(allocation.csi_id + host.node.name)) {
      storage_.Excuse(allocation.csi_id, kNomadsOrder);
    }
    if (answer.ok()) continue;
    allocation.error = "mounting volumes: " + answer.message;
    co_return false;
  }
  host.users[NodeRequest(Method::kStage, allocation).staging_path].insert(allocation.id);
  co_return host.boots == boot;
}

async::Task<bool> Nomad::Unmount(Allocation& allocation) {
  Host& host = *allocation.host;
  if (!host.IsReachable() || !host.registered) co_return false;
  host.losses_before.emplace(allocation.csi_id, host.machine->losses);
  // No plugin can see a container's own copy of the mount. It goes on writing through that.
  storage_.StopUser(host.node.name, NodeRequest(Method::kPublish, allocation).target_path);
  const Answer unpublished =
      co_await host.machine->Call(NodeRequest(Method::kUnpublish, allocation), absl::Minutes(2));
  if (!unpublished.ok()) co_return false;
  const core::Request unstage = NodeRequest(Method::kUnstage, allocation);
  std::set<std::string>& users = host.users[unstage.staging_path];
  users.erase(allocation.id);
  if (!storage_.kind.stages || !users.empty()) co_return true;
  const Answer unstaged = co_await host.machine->Call(unstage, absl::Minutes(2));
  co_return unstaged.ok();
}

void Nomad::CheckOneWriter(const Allocation& allocation) {
  if (!allocation.one_writer) return;
  for (const auto& [id, other] : allocations) {
    if (other.volume != allocation.volume || other.writes_in_boot != other.host->boots ||
        storage_.IsShutOut(other.host->node.name, other.csi_id))
      continue;
    sim_.Fail(absl::StrCat(allocation.csi_id, " has two writers: ", allocation.id, " on ",
                           allocation.host->node.name, " and ", id, " on ", other.host->node.name));
  }
}

async::Task<> Nomad::Live(Allocation& allocation) {
  Host& host = *allocation.host;
  const std::string& node = host.node.name;
  const std::string path = NodeRequest(Method::kPublish, allocation).target_path;
  const bool claimed = co_await Claim(allocation);
  const int boot = host.boots;
  bool mounted = false;
  if (claimed) mounted = co_await Mount(allocation);

  if (mounted && !allocation.exposed && !allocation.ended) {
    sim_.Tell(absl::StrCat(node, ": ", allocation.name, " runs"));
    allocation.state = "running";
    const auto& mounts = storage_.mounts[node];
    const auto stage = mounts.find(mounts.at(path).staging_path);
    if (stage != mounts.end() && stage->second.volume_id != allocation.csi_id) {
      sim_.Fail(allocation.name + " has another volume's data");
    }
    storage_.StartUser(node, path);
    if (!allocation.reads) CheckOneWriter(allocation);
    if (!allocation.reads) allocation.writes_in_boot = boot;
    while (host.boots == boot && !(allocation.told_to_stop && host.IsReachable())) {
      co_await changed_.Wait();
    }
    if (host.boots == boot) co_await async::Sleep(allocation.linger);
    const bool shut_out = storage_.IsShutOut(node, allocation.csi_id);
    storage_.StopUser(node, path);
    allocation.writes_in_boot = -1;
    if (host.boots == boot && storage_.kind.attaches && !shut_out &&
        !storage_.disks[allocation.csi_id].attached.contains(node)) {
      sim_.Fail(allocation.name + " lost its disk while it was stopping", storage_.excuse_to_take);
    }
  }

  co_await Reach(host);
  if (!allocation.ended) {
    allocation.state = allocation.told_to_stop ? "complete" : "failed";
    allocation.ended = true;
    allocation.since = sim_.WallClock();
    sim_.Tell(absl::StrCat(node, ": ", allocation.name, mounted ? " has stopped" : " has failed"));
  }
  if (!claimed) co_return;
  bool unmounted = co_await Unmount(allocation);
  // The client gives up its claim even if the unmount has failed, and tries that again by itself.
  if (!unmounted) sim_.Spawn(GiveUpClaim(allocation));
  while (!unmounted) {
    co_await async::Sleep(absl::Seconds(2));
    co_await Reach(host);
    unmounted = co_await Unmount(allocation);
  }
  co_await GiveUpClaim(allocation);
}

async::Task<> Nomad::GiveUpClaim(Allocation& allocation) {
  if (Volume* volume = Claimed(allocation)) volume->unmounted.insert(allocation.id);
  co_await Release(allocation);
}

}  // namespace shim::sim
