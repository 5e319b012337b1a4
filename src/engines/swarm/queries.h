#pragma once

#include "core/services.h"
#include "engines/swarm/reconciler.h"

namespace shim::swarm {

// How the managers learn of the calls that fail on another node, through Swarm alone.
//
// The leader creates a service, the query, whose labels name the node. While it exists, that node's
// shim keeps an answer up to date, which every manager can read. A manager writes its answer into a
// label. A worker may not change services, so its query has one task there: the worker's shim
// copies the answer into the container, which prints it, and the managers read the task's log.
class Queries {
 public:
  Queries(const core::Services& core, Api& api)
      : executor_(core.executor),
        policy_(core.policy),
        operations_(core.operations),
        history_(core.history),
        api_(api) {}

  // This node's own answer.
  NodeAnswer OwnAnswer() const;
  // What another node has answered, or in words why it has not.
  absl::StatusOr<const NodeAnswer*> AnswerOf(const Node& node) const;

  // On a manager. `wanted` are the IDs of the nodes whose answer is needed.
  void Reconcile(ReconcilePass& pass, const std::set<std::string>& wanted);
  // On a worker.
  void Answer(const std::vector<Container>& containers);

 private:
  struct Open {
    absl::Time since;
    std::optional<NodeAnswer> answer;
  };

  async::Task<> Read(std::string service_id, std::string node_id);
  async::Task<> Write(std::string id, NodeAnswer answer, Api::Done done);

  async::Executor& executor_;
  const core::Policy& policy_;
  const core::OperationTable& operations_;
  const core::CallHistory& history_;
  Api& api_;
  std::map<std::string, Open> open_;           // By node.
  std::map<std::string, NodeAnswer> written_;  // By container.
  std::set<std::string> busy_;                 // The services and containers with a call under way.
};

}  // namespace shim::swarm
