#pragma once

#include "core/services.h"
#include "engines/swarm/disks/node_expansion.h"
#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// How the managers learn what the shim on another node knows, through Swarm alone.
//
// A manager creates a service, the query, whose labels name the node. While it exists, that node's
// shim keeps an answer up to date, which every manager can read. A manager writes its answer into a
// label. A worker may not change services, so its query has one task there: the worker's shim
// copies the answer into the container, which prints it, and the managers read the task's log.
class Queries {
 public:
  Queries(const core::Services& core, Api& api, const NodeExpansion& expansion,
          async::Signal& changed)
      : executor_(core.executor),
        policy_(core.policy),
        plugin_(core.plugin),
        ledger_(core.ledger),
        local_report_(core.local_report),
        measure_(core.measure_usage),
        api_(api),
        expansion_(expansion),
        changed_(changed) {}

  // This node's own answer.
  NodeAnswer OwnAnswer() const;
  // What another node has answered, or in words why it has not.
  absl::StatusOr<const NodeAnswer*> AnswerOf(const Node& node) const;

  // For a new view of these lists: what the nodes have said of their topology.
  NodeTopologies TopologiesFor(const Self& self, const Cluster& cluster);

  // For a few seconds, this manager asks every node.
  void BeginSurvey();
  bool IsSurveying() const { return executor_.Now() < survey_until_; }
  bool HasAllAnswers(const ClusterView& view) const;

  // What is asked of this node.
  const Requests& own_requests() const { return own_requests_; }

  // On a manager. Each node in `wanted` gets a query, with those requests if this is the leader.
  void Reconcile(ReconcilePass& pass, RequestsByNode wanted);
  // On a worker.
  void Answer(const std::vector<Container>& containers);

 private:
  struct Open {
    absl::Time since;
    std::optional<NodeAnswer> answer;
  };

  std::set<std::string> Surveyed(const ClusterView& view) const;
  void Follow(ReconcilePass& pass, const Service& service, bool wanted, Requests requests);
  void Create(ReconcilePass& pass, const std::string& node_id, bool survey, Requests requests);
  async::Task<> Read(std::string service_id, std::string node_id);
  // `id` is the container or service. Its first answer has fresh usage.
  async::Task<> Write(std::string id, bool first,
                      std::function<Api::Done(const NodeAnswer&)> write);

  async::Executor& executor_;
  const core::Policy& policy_;
  core::Plugin& plugin_;
  core::Ledger& ledger_;
  const std::function<core::Report()> local_report_;
  const std::function<async::Task<>()> measure_;
  Api& api_;
  const NodeExpansion& expansion_;
  async::Signal& changed_;
  absl::Time survey_until_ = absl::InfinitePast();
  std::map<std::string, Open> open_;                  // By node.
  std::map<std::string, core::Segments> topologies_;  // Likewise.
  std::map<std::string, std::string> to_tell_;        // As Requests::topologies.
  std::map<std::string, NodeAnswer> written_;         // By container.
  Requests own_requests_;
  std::set<std::string> busy_;  // The services and containers with a call under way.
};

}  // namespace shim::swarm
