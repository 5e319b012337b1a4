#pragma once

#include <unordered_map>

#include "core/model/policy.h"
#include "core/model/presence.h"
#include "engines/swarm/state/cluster.h"
#include "lib/async/task.h"

namespace shim::swarm {

// One task's use of one volume.
struct Use {
  const Task* task = nullptr;
  bool writes = false;
  // The scheduler counts it. It does not count tasks whose node was fixed beforehand.
  bool reserves = false;
};

// One task's use of one named volume.
struct NamedUse {
  const Task* task = nullptr;
  const NamedMount* mount = nullptr;
  bool writes = false;  // By any of its mounts.
};

// A replica that Docker may give up on before its volume has reached the node.
struct LateReplica {
  std::string service_id;
  int64_t slot = 0;

  bool Is(const Task& task) const { return task.service_id == service_id && task.slot == slot; }
};

// What the rules for named volumes have learnt in earlier passes.
struct NamedFacts {
  std::map<NamedHolder, LateReplica> late;         // By the holder that brings the volume.
  std::map<std::string, std::string> uncreatable;  // By name: why it gets no record.
};

// What this manager has learnt of the nodes, beyond Swarm's lists. All go by Swarm's IDs.
struct NodeFacts {
  std::map<std::string, core::Segments> topologies;
  std::set<std::string> silent;  // They run no shim, or one of another version.
  // Of those that are not ready: from when each counts as down, and its record at that time.
  std::map<std::string, std::pair<absl::Time, Node>> down_since;
  std::map<std::string, std::set<std::string>> unmounted;  // See NodeAnswer.
  bool plugin_attaches = false;
};

// Whether a node can reach a volume.
enum class Reach { kYes, kNo, kUnknown };

// One reading of the cluster, indexed. It never changes, so a task may keep it across a wait.
class ClusterView {
 public:
  ClusterView(Self who, Cluster lists, absl::Time time, NodeFacts facts, core::Policy rules,
              NamedFacts learnt = {});

  const Node* FindNode(const std::string& id) const;
  const Node* NodeWithCsiId(const std::string& csi_id) const;
  core::Presence PresenceOf(const std::string& node_id) const;
  bool IsUp(const std::string& node_id) const { return PresenceOf(node_id) == core::Presence::kUp; }
  // For as long as this manager has seen it so under one leader. Unset if it is not down.
  std::optional<absl::Duration> DownFor(const Node& node) const;
  bool plugin_attaches() const { return facts_.plugin_attaches; }
  // Null until its shim has said.
  const core::Segments* TopologyOf(const std::string& node_id) const;
  bool IsSilent(const std::string& node_id) const { return facts_.silent.contains(node_id); }
  // Whether the mark waits for a report of an unmount that is done, and the agent sends none.
  bool IsUnheard(const Volume& volume, const Publication& mark) const;
  const Node* leader() const;
  bool leads() const;
  // Of this manager, or 0 unless it leads. Docker does not show Raft's term. But each election
  // changes every node's record, so the index of its own is higher than any earlier leader's was.
  int64_t term() const { return leads() ? leader()->version : 0; }

  const Volume* FindVolume(const std::string& id) const;
  // Of any plugin, and created or not.
  const Volume* VolumeNamed(const std::string& name) const;
  // Whether the record of that name is saved, and so may be missing for a moment.
  bool IsSaved(const std::string& name) const;
  bool IsUnfinished(const std::string& name) const;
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

  // The one that is not over, of that volume from that node.
  const core::Failover* FindFailover(const std::string& csi_id, const std::string& node_id) const;
  // A node that was switched off mounts the volume again if it is back before the old record has
  // gone. Only a detach that shuts it out outlasts that.
  bool HasProof(const core::Failover& failover) const;
  // Whether the node is away, and is proven to write to the volume no more. It gets no grant
  // meanwhile, so that holds for later records too.
  bool IsFenced(const std::string& volume_id, const std::string& node_id) const;
  // Whether the scheduler may still count a task of such a node, which UsesOf leaves out.
  bool HasFencedUser(const Volume& volume) const { return fenced_users_.contains(volume.id); }
  const Saved* SavedOf(const Volume& volume) const;

  const Service* FindService(const std::string& id) const;
  std::set<Holder> HoldersOf(const std::string& volume_id) const;
  // Whether a query is taking that node a grant for the volume.
  bool IsGranting(const std::string& volume_id, const std::string& node_id) const;
  // Of tasks that are assigned and have not ended, holders included.
  const std::vector<Use>& UsesOf(const std::string& volume_id) const;
  // The first such task on that node that is not a holder.
  const Task* UserOn(const std::string& volume_id, const std::string& node_id) const;
  // A task that was told to stop before the volume was attached to its node. UsesOf leaves it out,
  // but the scheduler counts it until its end is reported.
  const Task* UnattachedUserOf(const std::string& volume_id) const;
  // Of tasks that ask for the volume and are not assigned yet.
  std::vector<Use> WaitingFor(const Volume& volume) const;

  // Of tasks that are assigned and have not ended, unless their node is gone or fenced.
  const std::map<std::string, std::vector<NamedUse>>& named_uses() const { return named_uses_; }
  const std::vector<NamedUse>& NamedUsesOf(const std::string& name) const;
  const Service* FindHolder(const NamedHolder& holder) const;
  // The one that Swarm wants to run, if there is one.
  const Task* TaskOf(const NamedHolder& holder) const;
  // Those that a named holder's task stands for. One that runs comes first.
  std::vector<const Task*> UsersBehind(const Task& task) const;

  // A named holder goes by the name and the service of its user.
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
  const core::Policy policy;
  const NamedFacts named;

 private:
  bool Reserves(const Task& task) const;
  bool EndsUnattached(const Task& task, const Mount& mount) const;
  void AddNamedUses(const Task& task);
  const Task* UserBehind(const Task& task) const;

  template <typename T>
  using ById = std::unordered_map<std::string_view, T>;
  const NodeFacts facts_;
  ById<const Node*> nodes_;
  ById<const Volume*> volumes_;
  ById<const Volume*> by_name_;
  ById<const Service*> services_;
  ById<const Disk*> disks_;
  ById<std::vector<Use>> uses_;
  ById<const Task*> unattached_;  // By volume.
  std::unordered_multimap<std::string_view, const Volume*> records_;
  std::unordered_multimap<std::string_view, const Holder*> holders_;
  ById<const Query*> queries_;
  std::unordered_multimap<std::string_view, const core::Failover*> failovers_;  // By node.
  std::set<std::string_view> fenced_users_;
  std::vector<const Volume*> ours_;
  std::vector<const Task*> waiting_;
  std::map<std::string, std::vector<NamedUse>> named_uses_;
  std::map<NamedHolder, const Service*> named_holders_;
  ById<const Task*> holder_tasks_;  // By service.
};

// Where the rules for disks get their views: from the swarm, or from a host without one.
class ViewSource {
 public:
  virtual ~ViewSource() = default;
  // Null unless the last poll has given one.
  virtual const std::shared_ptr<const ClusterView>& view() const = 0;
  // Waits for a poll that starts after now, and gives view(), or null if that takes too long.
  virtual async::Task<std::shared_ptr<const ClusterView>> Fresh() = 0;
  virtual void Hurry() = 0;
};

}  // namespace shim::swarm
