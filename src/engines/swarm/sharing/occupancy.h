#pragma once

#include "core/ledger/ledger.h"
#include "engines/swarm/state/view.h"

namespace shim::swarm {

// How much of a volume some tasks need.
struct Demand {
  int tasks = 0;
  int writers = 0;

  static Demand Of(bool writes) { return {1, writes ? 1 : 0}; }
  void Add(const Use& use) { Add(Of(use.writes)); }
  void Add(const Demand& more) { *this = {tasks + more.tasks, writers + more.writers}; }
};

// The sharing rule, which stands nowhere else. It gives the limit that keeps `newcomer` from the
// volume while `others` have it, in words, or an empty text.
std::string LimitOn(const Volume& volume, Demand newcomer, Demand others, bool on_other_node);

// One row of the table: a node that has a mark or a task for the volume.
struct Occupant {
  std::string node_id;
  const Publication* mark = nullptr;
  std::vector<Use> uses;  // Without holders.
  Demand demand;
  bool may_have_it = false;     // It may have the volume mounted, or be about to.
  bool running = false;         // One of its tasks is.
  bool counted = false;         // Swarm's scheduler counts one of them.
  bool counted_writer = false;  // And that one writes.
  bool uncounted = false;       // One of them is global.
  bool has_holder = false;
  bool lost_writer = false;  // It is away, and Swarm no longer lists the writer that it had.
};

// Why a node may not mount a volume.
struct Objection {
  enum Kind {
    kOutOfReach,
    kNotLocated,   // Its shim has yet to say where it is.
    kFenced,       // A failover has taken the volume from it, and is not over.
    kFailingOver,  // From any node.
    kUnfinished,   // It is only for the task that fills it.
    kCrowded,      // Its own tasks are too many, and Swarm would start them all.
    kRival,
  };

  Kind kind = kRival;
  std::string text;  // It does not name that node, or two such nodes would take turns in the trace.
  const Node* rival = nullptr;

  bool is_about_topology() const { return kind == kOutOfReach || kind == kNotLocated; }
};

// Who has one volume, and who may get it, by one view of the cluster.
//
// Swarm enforces scope and sharing only among the tasks that it counts. It does not count global
// tasks, and a new leader forgets the tasks of removed services, even those that still run. So
// attaches, grants, holders, pauses, evictions and `explain` all go by this table instead.
class Occupancy {
 public:
  Occupancy(const ClusterView& view, const core::Ledger& ledger, const Volume& volume);

  // Nothing if that node may mount it now.
  std::optional<Objection> ObjectionTo(const std::string& node_id) const;

  // Where the volume should have holders.
  struct HolderPlan {
    std::set<Holder> holders;
    std::map<std::string, std::string> refused;  // Why a node's tasks get none.
  };
  // `stranded` are the nodes where Swarm has forgotten to publish it for a task that it counts.
  HolderPlan PlanHolders(const std::set<std::string>& stranded = {}) const;

  // A node that is away, and may run a user that Swarm has forgotten or that its next leader will
  // forget. `until_unmounted` also counts one that is back, but has yet to stop that user.
  const Node* ForgottenWriter(bool until_unmounted) const;

  // Whether a task could start elsewhere, if only that node let go.
  bool KeepsTaskWaiting(const std::string& node_id) const;

  // Two tasks that may not have the volume together.
  struct Clash {
    const Task* later = nullptr;
    const Task* earlier = nullptr;  // Null for a writer that Swarm has forgotten.
    std::string limit;
  };
  // Of the tasks that run.
  std::vector<Clash> Clashes() const;
  // Of a task that waits, with the user that is in its way.
  std::optional<Clash> InTheWayOf(const Task& task, bool writes) const;

 private:
  Occupant RowOf(const std::string& node_id) const;
  bool GoesBefore(const Occupant& one, const Occupant& other) const;
  std::vector<const Occupant*> HolderQueue() const;
  bool NeedsWriterHolder(Demand inside, bool counted_writer) const;

  const ClusterView& view_;
  const core::Ledger& ledger_;
  const Volume& volume_;
  const std::set<Holder> holders_;
  std::map<std::string, Occupant> rows_;  // By node.
};

}  // namespace shim::swarm
