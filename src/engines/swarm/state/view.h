#pragma once

#include <unordered_map>

#include "core/model/policy.h"
#include "core/model/presence.h"
#include "engines/swarm/state/cluster.h"

namespace shim::swarm {

// One task's use of one volume.
struct Use {
  const Task* task = nullptr;
  bool writes = false;
  // The scheduler counts it. It does not count tasks whose node was fixed beforehand.
  bool reserves = false;
};

// What this manager has learnt of the nodes, beyond Swarm's lists. All go by Swarm's IDs.
struct NodeFacts {
  std::map<std::string, core::Segments> topologies;
  std::set<std::string> silent;  // They run no shim, or one of another version.
  std::map<std::string, absl::Time> down_since;
};

// Whether a node can reach a volume.
enum class Reach { kYes, kNo, kUnknown };

// One reading of the cluster, indexed. It never changes, so a task may keep it across a wait.
class ClusterView {
 public:
  ClusterView(Self who, Cluster lists, absl::Time time, NodeFacts facts,
              const core::Policy& policy);

  const Node* FindNode(const std::string& id) const;
  const Node* NodeWithCsiId(const std::string& csi_id) const;
  core::Presence PresenceOf(const std::string& node_id) const;
  bool IsUp(const std::string& node_id) const { return PresenceOf(node_id) == core::Presence::kUp; }
  // Whether nodes with that CSI ID are listed, and node-gone-after has made them all gone.
  bool HasGivenUp(const std::string& csi_node) const;
  bool IsSilent(const std::string& node_id) const { return facts_.silent.contains(node_id); }
  const Node* leader() const;
  bool leads() const;
  // Of this manager, or 0 unless it leads. Docker does not show Raft's term. But each election
  // changes every node's record, so the index of its own is higher than any earlier leader's was.
  int64_t term() const { return leads() ? leader()->version : 0; }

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

  // By both CSI IDs. Null unless the volume has one record, and that names the node.
  const Publication* FindMark(const std::string& csi_id, const std::string& csi_node) const;
  bool AwaitsAttach(const std::string& csi_id, const std::string& csi_node) const;
  Reach ReachOf(const Volume& volume, const std::string& node_id) const;

  const Service* FindService(const std::string& id) const;
  std::set<Holder> HoldersOf(const std::string& volume_id) const;
  // Whether a query is taking that node a grant for the volume.
  bool IsGranting(const std::string& volume_id, const std::string& node_id) const;
  // Of tasks that are assigned and have not ended, holders included.
  const std::vector<Use>& UsesOf(const std::string& volume_id) const;
  // The first such task on that node that is not a holder.
  const Task* UserOn(const std::string& volume_id, const std::string& node_id) const;
  // Of tasks that ask for the volume and are not assigned yet.
  std::vector<Use> WaitingFor(const Volume& volume) const;
  std::string NameOf(const Task& task) const;
  // Its host's name, or its ID if it has been removed.
  std::string NodeName(const std::string& id) const {
    return nodes_.contains(id) ? nodes_.at(id)->name : id;
  }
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
  const NodeFacts facts_;
  const std::optional<absl::Duration> gone_after_;
  const bool ignores_topology_;
  ById<const Node*> nodes_;
  ById<const Volume*> volumes_;
  ById<const Service*> services_;
  ById<const Disk*> disks_;
  ById<std::vector<Use>> uses_;
  std::unordered_multimap<std::string_view, const Volume*> records_;
  std::unordered_multimap<std::string_view, const Holder*> holders_;
  ById<const Query*> queries_;
  std::vector<const Volume*> ours_;
  std::vector<const Task*> waiting_;
};

}  // namespace shim::swarm
