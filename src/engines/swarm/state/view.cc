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
                         core::Policy rules)
    : self(std::move(who)),
      cluster(std::move(lists)),
      asked(time),
      policy(std::move(rules)),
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
  }
  for (const Volume& volume : *cluster.volumes) {
    volumes_[volume.id] = &volume;
    if (!volume.ours || volume.csi_id.empty() || IsSentinel(volume.name)) continue;
    ours_.push_back(&volume);
    records_.emplace(volume.csi_id, &volume);
  }
  for (const Task& task : *cluster.tasks) {
    if (task.progress == Progress::kWaiting && task.wanted) waiting_.push_back(&task);
    if (task.progress == Progress::kWaiting || task.progress == Progress::kEnded) continue;
    for (const Mount& mount : task.mounts) {
      if (IsFenced(mount.volume_id, task.node_id)) {
        fenced_users_.insert(mount.volume_id);
        continue;
      }
      std::vector<Use>& uses = uses_[mount.volume_id];
      if (uses.empty() || uses.back().task != &task) uses.push_back({&task, false, Reserves(task)});
      uses.back().writes = uses.back().writes || mount.writes;
    }
  }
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

Reach ClusterView::ReachOf(const Volume& volume, const std::string& node_id) const {
  if (volume.topology.empty() || policy.ignore_topology) return Reach::kYes;
  const auto node = facts_.topologies.find(node_id);
  if (node == facts_.topologies.end()) return Reach::kUnknown;
  return core::Allows(volume.topology, node->second) ? Reach::kYes : Reach::kNo;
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
  const Service* service = Lookup(services_, task.service_id);
  return service == nullptr ? "" : service->name;
}

std::string ClusterView::NameOf(const Task& task) const {
  const Service* service = Lookup(services_, task.service_id);
  if (service == nullptr) return task.id + " (of a removed service)";
  return service->name + "." + (service->global ? task.node_id : std::to_string(task.slot));
}

}  // namespace shim::swarm
