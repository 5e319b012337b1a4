#pragma once

#include <unordered_map>

#include "engines/swarm/state/cluster.h"

namespace shim::swarm {

// One task's use of one volume.
struct Use {
  const Task* task = nullptr;
  bool writes = false;
  // The scheduler counts it. It does not count tasks whose node was fixed beforehand.
  bool reserves = false;
};

struct NodeTopologies {
  std::map<std::string, core::Segments> known;  // By node.
  bool asks = false;  // False if topology is ignored. The others then count as having none.
};

// Whether a node can reach a volume.
enum class Reach { kYes, kNo, kUnknown };

// One reading of the cluster, indexed. It never changes, so a task may keep it across a wait.
class ClusterView {
 public:
  ClusterView(Self who, Cluster lists, absl::Time time, NodeTopologies topologies);

  const Node* FindNode(const std::string& id) const;
  const Node* NodeWithCsiId(const std::string& csi_id) const;
  const Node* leader() const;
  bool leads() const;

  const Volume* FindVolume(const std::string& id) const;
  // This plugin's volumes that have been created, without sentinels.
  const std::vector<const Volume*>& volumes() const { return ours_; }
  // Usually one, but nothing stops two records from naming the same storage.
  std::vector<const Volume*> RecordsOf(const std::string& csi_id) const;

  // The name of another volume on that disk, or an empty one.
  std::string OtherNameOn(const std::string& csi_id, const std::string& name) const;
  const Disk* FindDisk(const std::string& csi_id) const;
  // 0 if it is not known.
  int64_t SizeOf(const Volume& volume) const;

  bool HasTopology(const std::string& node_id) const;
  Reach ReachOf(const Volume& volume, const std::string& node_id) const;

  const Service* FindService(const std::string& id) const;
  // Of tasks that are assigned and have not ended, holders included.
  const std::vector<Use>& UsesOf(const std::string& volume_id) const;
  // The first such task on that node that is not a holder.
  const Task* UserOn(const std::string& volume_id, const std::string& node_id) const;
  // Of tasks that ask for the volume and are not assigned yet.
  std::vector<Use> WaitingFor(const Volume& volume) const;
  std::string NameOf(const Task& task) const;
  // Its service's name, or an empty one if that has been removed.
  std::string ServiceOf(const Task& task) const;
  int managers() const;

  const Self self;
  const Cluster cluster;
  const absl::Time asked;

 private:
  bool Reserves(const Task& task) const;

  template <typename T>
  using ById = std::unordered_map<std::string_view, T>;
  const NodeTopologies topologies_;
  ById<const Node*> nodes_;
  ById<const Volume*> volumes_;
  ById<const Service*> services_;
  ById<const Disk*> disks_;
  ById<std::vector<Use>> uses_;
  std::unordered_multimap<std::string_view, const Volume*> records_;
  std::vector<const Volume*> ours_;
  std::vector<const Task*> waiting_;
};

// The nodes that are up and have the volume.
std::vector<const Node*> NodesToGrowOn(const ClusterView& view, const Volume& volume);

}  // namespace shim::swarm
