#include "engines/swarm/queries.h"

#include "core/calls/operation.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kSlowCall = absl::Seconds(3);
constexpr absl::Duration kAnswerTimeout = absl::Seconds(10);
// Swarm's retries replace a waiting task now and then, and the query should outlast that.
constexpr absl::Duration kUnwantedFor = absl::Seconds(3);

}  // namespace

NodeAnswer Queries::OwnAnswer() const {
  NodeAnswer answer = {.failing = history_.Failures()};
  // The answer is written again whenever it changes, so it leaves out what always does.
  for (core::FailingCall& call : answer.failing) call.since = call.last = absl::UnixEpoch();
  for (const core::Operation* operation : operations_.all()) {
    if (executor_.Now() - operation->since < kSlowCall) continue;
    const core::Request& request = operation->request;
    answer.slow.push_back({request.method, request.volume_id, request.name, request.node_id,
                           Name(request.method) + " waits for " + operation->waits_for});
  }
  return answer;
}

absl::StatusOr<const NodeAnswer*> Queries::AnswerOf(const Node& node) const {
  const auto open = open_.find(node.id);
  if (open != open_.end() && open->second.answer) return &*open->second.answer;
  if (policy_.repairs.query != core::Mode::kOn) {
    return absl::UnavailableError("repair-query is not on, so " + node.name + " is not asked");
  }
  if (open == open_.end() || executor_.Now() - open->second.since < kAnswerTimeout) {
    return absl::UnavailableError("the shim on " + node.name + " is being asked");
  }
  return absl::UnavailableError("the shim on " + node.name +
                                " does not answer: it is stopped or older, or the node is drained");
}

void Queries::Reconcile(ReconcilePass& pass, const std::set<std::string>& wanted) {
  const std::string& self = pass.snapshot.self.node_id;
  std::map<std::string, Open> open;
  for (const Service& service : *pass.snapshot.cluster.services) {
    if (!service.query) continue;
    const Query& query = *service.query;
    Open& one = open[query.node_id] = {pass.snapshot.asked, query.answer};
    if (const auto known = open_.find(query.node_id); known != open_.end()) {
      one.since = known->second.since;
      if (query.by_task) one.answer = known->second.answer;
    }
    if (!one.answer && pass.snapshot.asked - one.since < kAnswerTimeout) pass.Expect();

    const Node* node = pass.snapshot.FindNode(query.node_id);
    const bool fits = node != nullptr && query.by_task != node->manager;
    if ((!fits || !wanted.contains(query.node_id)) &&
        pass.Lasted("answered " + service.id, kUnwantedFor)) {
      pass.Repair(
          "unquery " + service.id, core::Mode::kOn, "",
          {"query", "removing the service " + service.name + ", as no task waits for that node"},
          Ask([&api = api_, id = service.id] { return api.RemoveService(id); }));
    } else if (query.by_task && busy_.insert(service.id).second) {
      executor_.Spawn(Read(service.id, query.node_id));
    } else if (!query.by_task && query.node_id == self) {
      const NodeAnswer own = OwnAnswer();
      if (query.answer == own || !busy_.insert(service.id).second) continue;
      executor_.Spawn(Write(service.id, own, api_.AnswerInLabel(service, own)));
    }
  }
  open_ = std::move(open);

  for (const std::string& node_id : wanted) {
    const Node& node = *pass.snapshot.FindNode(node_id);
    if (open_.contains(node_id) || (node_id == self && pass.snapshot.managers() == 1)) continue;
    const Query query = {node_id, !node.manager};
    pass.Repair(
        "query " + node_id, policy_.repairs.query, "",
        {"query", "creating a service that asks the shim on " + node.name + " about its calls"},
        Ask([&api = api_, query] { return api.CreateQuery(query); }));
  }
}

void Queries::Answer(const std::vector<Container>& containers) {
  std::erase_if(written_, [&](const auto& entry) {
    return std::ranges::find(containers, entry.first, &Container::id) == containers.end();
  });
  for (const Container& container : containers) {
    if (!container.query) continue;
    const NodeAnswer own = OwnAnswer();
    const auto last = written_.find(container.id);
    if ((last != written_.end() && last->second == own) || !busy_.insert(container.id).second)
      continue;
    executor_.Spawn(Write(container.id, own, api_.AnswerInContainer(container.id, own)));
  }
}

async::Task<> Queries::Read(std::string service_id, std::string node_id) {
  const absl::StatusOr<NodeAnswer> answer = co_await api_.ReadAnswer(service_id);
  const auto open = open_.find(node_id);
  if (answer.ok() && open != open_.end()) open->second.answer = *answer;
  busy_.erase(service_id);
}

async::Task<> Queries::Write(std::string id, NodeAnswer answer, Api::Done done) {
  const absl::Status status = co_await done;
  busy_.erase(id);
  if (status.ok() && open_.empty()) written_[id] = std::move(answer);
}

}  // namespace shim::swarm
