#include "engines/swarm/named/claims.h"

#include "engines/swarm/state/notes.h"

namespace shim::swarm {

const ContainerClaim* Claims::Find(const ClusterView& view, const std::string& name) {
  for (const ContainerClaim& claim : *view.cluster.claims) {
    if (claim.volume == name && claim.node_id == view.self.node_id) return &claim;
  }
  return nullptr;
}

void Claims::Reconcile() {
  const std::shared_ptr<const ClusterView>& view = watcher_.view();
  if (!view || busy_) return;
  const std::vector<std::string> wanted = mounts_.Wanted();
  std::set<std::string> names(wanted.begin(), wanted.end());
  for (const ContainerClaim& claim : *view->cluster.claims) {
    if (claim.node_id == view->self.node_id) names.insert(claim.volume);
  }
  // A container that is slow to start is listed as running only after its claim has ended.
  for (const std::string& name : kNames.Keys(core_.ledger)) {
    const Volume* volume = view->VolumeNamed(name);
    const auto is_here = [&](const NamedUse& use) {
      return use.task->node_id == view->self.node_id;
    };
    if (volume != nullptr && volume->On(view->self.node_id) != nullptr &&
        std::ranges::none_of(view->NamedUsesOf(name), is_here)) {
      names.insert(name);
    }
  }
  busy_ = !names.empty();
  if (busy_) core_.executor.Spawn(Update(view, std::move(names)));
}

std::optional<ContainerClaim> Claims::Needed(const ClusterView& view, const std::string& name,
                                             const std::vector<Container>& containers) const {
  const ContainerClaim* stored = Find(view, name);
  ContainerClaim claim =
      stored != nullptr ? *stored : ContainerClaim{.volume = name, .node_id = view.self.node_id};
  std::vector<Container> users = mounts_.HeldBack(name);
  std::ranges::copy_if(containers, std::back_inserter(users), &Container::started);
  // One that writes stands for all, and of two writers the one that runs.
  std::optional<std::pair<bool, bool>> best;
  for (const Container& user : users) {
    for (const NamedMount& mount : user.named) {
      const std::pair rank(mount.writes, user.started);
      if (mount.name != name || !user.task_id.empty() || rank <= best) continue;
      best = rank;
      claim.container_id = user.id;
      claim.container = user.name;
      std::tie(claim.writes, claim.running) = rank;
    }
  }
  if (best) return claim;
  const std::vector<NamedUse>& uses = view.NamedUsesOf(name);
  const auto is_own_task = [&](const NamedUse& use) {
    return use.task->node_id == view.self.node_id && use.task->container.empty();
  };
  if (!mounts_.IsWanted(name) || std::ranges::any_of(uses, is_own_task)) return std::nullopt;
  claim.running = false;
  if (stored != nullptr) return claim;
  // An older view may lack the task that the mount is for.
  const Volume* volume = view.VolumeNamed(name);
  if (volume == nullptr || mounts_.AwaitedSince(name).value_or(view.asked) >= view.asked)
    return std::nullopt;
  // Most containers write, but the guess must not keep a reader from a volume that is in use.
  claim.writes = volume->sharing != Sharing::kReadOnly && view.UsesOf(volume->id).empty();
  return claim;
}

// Whatever fails is tried again after the next poll.
async::Task<> Claims::Update(std::shared_ptr<const ClusterView> view, std::set<std::string> names) {
  Api& api = watcher_.api();
  const absl::StatusOr<std::vector<Container>> containers = co_await api.Containers("");
  for (const std::string& name : names) {
    if (!containers.ok()) break;
    const ContainerClaim* stored = Find(*view, name);
    const std::optional<ContainerClaim> needed = Needed(*view, name, *containers);
    if (stored == nullptr ? !needed : needed == *stored) continue;
    const Api::Done change =
        needed ? api.Store(*needed) : api.Remove(Kind::kConfig, stored->config_id);
    const absl::Status changed = co_await change;
    if (changed.ok()) watcher_.Hurry();
    const Volume* volume = view->VolumeNamed(name);
    if (needed && stored != nullptr) continue;
    core_.tracer.Repaired(volume == nullptr ? "" : volume->csi_id,
                          {"holder", (needed ? "claiming " : "ending the claim to ") + name +
                                         " for a container that is no task"},
                          changed);
  }
  busy_ = false;
}

}  // namespace shim::swarm
