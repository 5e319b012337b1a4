#include "engines/swarm/state/view.h"

namespace shim::swarm {
namespace {

template <typename Map>
typename Map::mapped_type Lookup(const Map& map, const std::string& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : found->second;
}

}  // namespace

ClusterView::ClusterView(Self who, Cluster lists, absl::Time time, NodeFacts facts,
                         core::Policy rules, NamedFacts learnt)
    : self(std::move(who)),
      cluster(std::move(lists)),
      asked(time),
      policy(std::move(rules)),
      named(std::move(learnt)),
      facts_(std::move(facts)) {
  for (const core::Failover& failover : *cluster.failovers) {
    if (!failover.over()) failovers_.emplace(failover.node_id, &failover);
  }
  for (const Disk& disk : *cluster.disks) disks_[disk.csi_id] = &disk;
  for (const Node& node : *cluster.nodes) nodes_[node.id] = &node;
  for (const Service& service : *cluster.services) {
    services_[service.id] = &service;
    if (service.holder) holders_.emplace(service.holder->volume_id, &*service.holder);
    if (service.query) queries_[service.query->node_id] = &*service.query;
    if (service.named_holder) named_holders_[*service.named_holder] = &service;
  }
  for (const Volume& volume : *cluster.volumes) {
    volumes_[volume.id] = by_name_[volume.name] = &volume;
    if (!volume.ours || volume.csi_id.empty() || IsSentinel(volume.name)) continue;
    ours_.push_back(&volume);
    records_.emplace(volume.csi_id, &volume);
  }
  for (const Task& task : *cluster.tasks) {
    if (task.progress == Progress::kWaiting && task.wanted) waiting_.push_back(&task);
    if (task.named_holder && task.wanted && task.progress != Progress::kEnded)
      holder_tasks_[task.service_id] = &task;
    if (task.progress == Progress::kWaiting || task.progress == Progress::kEnded) continue;
    AddNamedUses(task);
    for (const Mount& mount : task.mounts) {
      if (IsFenced(mount.volume_id, task.node_id)) {
        fenced_users_.insert(mount.volume_id);
        continue;
      }
      if (EndsUnattached(task, mount)) {
        if (Reserves(task)) unattached_[mount.volume_id] = &task;
        continue;
      }
      std::vector<Use>& uses = uses_[mount.volume_id];
      if (uses.empty() || uses.back().task != &task) uses.push_back({&task, false, Reserves(task)});
      uses.back().writes = uses.back().writes || mount.writes;
    }
  }
}

// It can never have the volume, so there is no need to wait for a report that may not come.
bool ClusterView::EndsUnattached(const Task& task, const Mount& mount) const {
  if (task.wanted || task.has_started() || !IsUp(task.node_id)) return false;
  const Volume* volume = FindVolume(mount.volume_id);
  const Publication* mark = volume == nullptr ? nullptr : volume->On(task.node_id);
  return mark != nullptr && mark->phase == Phase::kAttaching;
}

void ClusterView::AddNamedUses(const Task& task) {
  for (const NamedMount& mount : task.named) {
    const Volume* volume = VolumeNamed(mount.name);
    if (!mount.error.empty() || FindNode(task.node_id) == nullptr ||
        (volume != nullptr && IsFenced(volume->id, task.node_id))) {
      continue;
    }
    std::vector<NamedUse>& uses = named_uses_[mount.name];
    if (uses.empty() || uses.back().task != &task) uses.push_back({&task, &mount});
    uses.back().writes = uses.back().writes || mount.writes;
  }
}

const std::vector<NamedUse>& ClusterView::NamedUsesOf(const std::string& name) const {
  static const std::vector<NamedUse> none;
  const auto found = named_uses_.find(name);
  return found == named_uses_.end() ? none : found->second;
}

const Service* ClusterView::FindHolder(const NamedHolder& holder) const {
  const auto found = named_holders_.find(holder);
  return found == named_holders_.end() ? nullptr : found->second;
}

const Task* ClusterView::TaskOf(const NamedHolder& holder) const {
  const Service* service = FindHolder(holder);
  return service == nullptr ? nullptr : Lookup(holder_tasks_, service->id);
}

std::vector<const Task*> ClusterView::UsersBehind(const Task& task) const {
  const Service* service = FindService(task.service_id);
  if (service == nullptr || !service->named_holder) return {};
  const NamedHolder& holder = *service->named_holder;
  std::vector<const Task*> users;
  for (const NamedUse& use : NamedUsesOf(holder.volume)) {
    if (use.task->node_id == holder.node_id &&
        (holder.sharing != Sharing::kOneWriter || use.writes == holder.writer)) {
      users.push_back(use.task);
    }
  }
  std::ranges::stable_sort(users, std::greater(), &Task::progress);
  return users;
}

const Task* ClusterView::UserBehind(const Task& task) const {
  const std::vector<const Task*> users = UsersBehind(task);
  return users.empty() ? &task : users.front();
}

bool ClusterView::Reserves(const Task& task) const {
  // A removed service's tasks linger while they stop. Those of a global one have no slot.
  const Service* service = Lookup(services_, task.service_id);
  return service == nullptr ? task.slot != 0 : !service->global;
}

const Node* ClusterView::FindNode(const std::string& id) const { return Lookup(nodes_, id); }

// A node that has left and joined again is listed twice.
const Node* ClusterView::NodeWithCsiId(const std::string& csi_id) const {
  const Node* found = nullptr;
  for (const Node& node : *cluster.nodes) {
    if (!csi_id.empty() && node.csi_id == csi_id && (found == nullptr || !found->up)) found = &node;
  }
  return found;
}

core::Presence ClusterView::PresenceOf(const std::string& node_id) const {
  const Node* node = FindNode(node_id);
  if (node == nullptr) return core::Presence::kGone;
  return node->up ? core::Presence::kUp : core::Presence::kAway;
}

std::optional<absl::Duration> ClusterView::DownFor(const Node& node) const {
  const auto down = facts_.down_since.find(node.id);
  if (node.up || down == facts_.down_since.end()) return std::nullopt;
  return asked - down->second.first;
}

const Node* ClusterView::leader() const {
  for (const Node& node : *cluster.nodes) {
    if (node.leader) return &node;
  }
  return nullptr;
}

bool ClusterView::leads() const {
  const Node* node = FindNode(self.node_id);
  return node != nullptr && node->leader;
}

const Volume* ClusterView::FindVolume(const std::string& id) const { return Lookup(volumes_, id); }

const Volume* ClusterView::VolumeNamed(const std::string& name) const {
  return Lookup(by_name_, name);
}

bool ClusterView::IsUnfinished(const std::string& name) const {
  return std::ranges::count(*cluster.unfinished, name, &Unfinished::volume) > 0;
}

bool ClusterView::IsSaved(const std::string& name) const {
  return std::ranges::count(*cluster.saved, name, &Saved::name) > 0;
}

std::vector<const Volume*> ClusterView::RecordsOf(const std::string& csi_id) const {
  std::vector<const Volume*> records;
  for (auto [at, end] = records_.equal_range(csi_id); at != end; ++at) {
    records.push_back(at->second);
  }
  return records;
}

std::string ClusterView::OtherNameOn(const std::string& csi_id, const std::string& name) const {
  for (const Volume* record : RecordsOf(csi_id)) {
    if (record->name != name) return record->name;
  }
  for (const Saved& saved : *cluster.saved) {
    if (saved.answer.id == csi_id && saved.name != name) return saved.name;
  }
  return "";
}

const Disk* ClusterView::FindDisk(const std::string& csi_id) const {
  const auto found = disks_.find(csi_id);
  return found == disks_.end() ? nullptr : found->second;
}

int64_t ClusterView::SizeOf(const Volume& volume) const {
  const Disk* disk = FindDisk(volume.csi_id);
  return std::max(volume.capacity, disk == nullptr ? 0 : disk->size);
}

const Publication* ClusterView::FindMark(const std::string& csi_id,
                                         const std::string& csi_node) const {
  const Node* node = NodeWithCsiId(csi_node);
  const std::vector<const Volume*> records = RecordsOf(csi_id);
  return node == nullptr || records.size() != 1 ? nullptr : records.front()->On(node->id);
}

bool ClusterView::AwaitsAttach(const std::string& csi_id, const std::string& csi_node) const {
  const Publication* mark = FindMark(csi_id, csi_node);
  return mark != nullptr && mark->phase == Phase::kAttaching;
}

const core::Segments* ClusterView::TopologyOf(const std::string& node_id) const {
  const auto found = facts_.topologies.find(node_id);
  return found == facts_.topologies.end() ? nullptr : &found->second;
}

Reach ClusterView::ReachOf(const Volume& volume, const std::string& node_id) const {
  if (volume.topology.empty() || policy.ignore_topology) return Reach::kYes;
  const core::Segments* there = TopologyOf(node_id);
  if (there == nullptr) return Reach::kUnknown;
  return core::Allows(volume.topology, *there) ? Reach::kYes : Reach::kNo;
}

std::set<Holder> ClusterView::HoldersOf(const std::string& volume_id) const {
  std::set<Holder> holders;
  for (auto [at, end] = holders_.equal_range(volume_id); at != end; ++at)
    holders.insert(*at->second);
  return holders;
}

bool ClusterView::IsGranting(const std::string& volume_id, const std::string& node_id) const {
  const Query* query = Lookup(queries_, node_id);
  return query != nullptr && query->requests.grants.contains(volume_id);
}

const core::Failover* ClusterView::FindFailover(const std::string& csi_id,
                                                const std::string& node_id) const {
  for (auto [at, end] = failovers_.equal_range(node_id); at != end; ++at) {
    if (at->second->volume_id == csi_id) return at->second;
  }
  return nullptr;
}

bool ClusterView::HasProof(const core::Failover& failover) const {
  const Node* node = FindNode(failover.node_id);
  return failover.fenced() && (failover.state > core::Failover::State::kFenced ||
                               failover.proof == core::Proof::kDetach || node == nullptr ||
                               node->version == failover.outage);
}

bool ClusterView::IsFenced(const std::string& volume_id, const std::string& node_id) const {
  const Volume* volume = failovers_.empty() ? nullptr : FindVolume(volume_id);
  const core::Failover* failover = volume ? FindFailover(volume->csi_id, node_id) : nullptr;
  return failover != nullptr && HasProof(*failover) && PresenceOf(node_id) == core::Presence::kAway;
}

bool ClusterView::IsUnheard(const Volume& volume, const Publication& mark) const {
  const auto told = facts_.unmounted.find(mark.node_id);
  return mark.phase == Phase::kUnmounting && IsUp(mark.node_id) && told != facts_.unmounted.end() &&
         told->second.contains(volume.csi_id);
}

const Saved* ClusterView::SavedOf(const Volume& volume) const {
  const auto found = std::ranges::find(*cluster.saved, volume.id, &Saved::volume_id);
  return found == cluster.saved->end() ? nullptr : &*found;
}

const Service* ClusterView::FindService(const std::string& id) const {
  return Lookup(services_, id);
}

const std::vector<Use>& ClusterView::UsesOf(const std::string& volume_id) const {
  static const std::vector<Use> none;
  const auto found = uses_.find(volume_id);
  return found == uses_.end() ? none : found->second;
}

const Task* ClusterView::UnattachedUserOf(const std::string& volume_id) const {
  return Lookup(unattached_, volume_id);
}

const Task* ClusterView::UserOn(const std::string& volume_id, const std::string& node_id) const {
  for (const Use& use : UsesOf(volume_id)) {
    if (use.task->node_id == node_id && !use.task->holder) return use.task;
  }
  return nullptr;
}

std::vector<Use> ClusterView::WaitingFor(const Volume& volume) const {
  std::vector<Use> uses;
  for (const Task* task : waiting_) {
    for (const Mount& mount : task->mounts) {
      if (task->holder) break;
      if (Selects(mount.source, volume)) {
        uses.push_back({task, mount.writes, Reserves(*task)});
      }
    }
  }
  return uses;
}

int ClusterView::managers() const {
  return static_cast<int>(std::ranges::count_if(*cluster.nodes, &Node::manager));
}

std::string ClusterView::ServiceOf(const Task& task) const {
  const Service* service = Lookup(services_, UserBehind(task)->service_id);
  return service == nullptr ? "" : service->name;
}

std::string ClusterView::NameOf(const Task& task) const {
  const Task& user = *UserBehind(task);
  if (!user.container.empty()) return user.container;
  if (user.named_holder) return "the shim's holder";
  const Service* service = Lookup(services_, user.service_id);
  if (service == nullptr) return user.id + " (of a removed service)";
  return service->name + "." + (service->global ? user.node_id : std::to_string(user.slot));
}

}  // namespace shim::swarm
