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
      : core_(core), api_(api), expansion_(expansion), changed_(changed) {}

  // What a node has answered, this one too, or in words why it has not. It lasts until the next
  // wait.
  absl::StatusOr<const NodeAnswer*> AnswerOf(const Node& node) const;

  // The same, or its last answer while its query is being replaced.
  absl::StatusOr<const NodeAnswer*> RecentAnswerOf(const Node& node) const;

  // For a new view of these lists: notes where the nodes are, which are silent, and what they have
  // unmounted.
  void Update(NodeFacts& facts, const Self& self, const Cluster& cluster);

  // For a few seconds, this manager asks every node.
  void BeginSurvey();
  bool IsSurveying() const { return core_.executor.Now() < survey_until_; }
  bool HasAllAnswers(const ClusterView& view) const;

  // What is asked of this node.
  const Requests& own_requests() const { return own_requests_; }
  // For this node's answers.
  void SetUnmounted(std::set<std::string> csi_ids) { unmounted_ = std::move(csi_ids); }

  // On a manager. It sends the pass's requests if this is the leader.
  void Reconcile(ReconcilePass& pass);
  // On a worker.
  void Answer(const std::vector<Container>& containers);

 private:
  struct Open {
    absl::Time since;
    std::optional<NodeAnswer> answer;
  };

  NodeAnswer OwnAnswer() const;
  std::set<std::string> Surveyed(const ClusterView& view) const;
  void Follow(ReconcilePass& pass, const Service& service, bool wanted, const Requests& requests);
  void Create(ReconcilePass& pass, const std::string& node_id, bool survey, Requests requests);
  async::Task<> Read(std::string service_id, std::string node_id);
  // `id` is the container or service. Its first answer has fresh usage.
  async::Task<> Write(std::string id, bool first,
                      std::function<Api::Done(const NodeAnswer&)> write);

  const core::Services core_;
  Api& api_;
  const NodeExpansion& expansion_;
  async::Signal& changed_;
  absl::Time survey_until_ = absl::InfinitePast();
  std::map<std::string, Open> open_;                 // By node.
  std::map<std::string, NodeAnswer> written_;        // By container.
  std::map<std::string, core::Segments> last_told_;  // By node, until it is asked again.
  std::map<std::string, Open> recent_;  // By node. `since` is when it was last current.
  std::string self_;
  mutable std::optional<std::pair<absl::Time, NodeAnswer>> own_answer_;  // It is dear to make.
  Requests own_requests_;
  std::set<std::string> unmounted_;
  std::set<std::string> busy_;  // The services and containers with a call under way.
};

}  // namespace shim::swarm
