#include "engines/swarm/queries/queries.h"

#include "core/model/report.h"
#include "core/ports/plugin.h"
#include "engines/swarm/repairs/wake.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kSlowCall = absl::Seconds(3);
constexpr absl::Duration kAnswerTimeout = absl::Seconds(10);
constexpr absl::Duration kImageMadeWithin = absl::Seconds(20);
// Swarm's retries replace a waiting task now and then, and the query should outlast that.
constexpr absl::Duration kUnwantedFor = absl::Seconds(3);
// The leader removes another manager's queries too, and gives them this long.
constexpr absl::Duration kSurveyLife = absl::Seconds(7);

// A worker's query needs a task, and Swarm gives none to a node that is drained or paused.
bool CanAnswer(const Node& node) {
  return node.up && !node.csi_id.empty() && (node.manager || node.active);
}

std::vector<VolumeAnswer> VolumesIn(const core::Report& report, const NodeExpansion& expansion) {
  std::vector<VolumeAnswer> volumes;
  for (const core::VolumeReport& one : report.volumes) {
    VolumeAnswer volume = {.id = one.volume.id,
                           .sick_mounts = one.sick_mounts,
                           .usage = one.usage,
                           .grown_to = expansion.GrownTo(one.volume.id)};
    for (const core::Step& step : one.volume.steps) {
      if (step.level == core::Level::kAttached) continue;
      volume.steps.push_back(
          {.level = step.level,
           .place = step.place,
           .since = absl::FromUnixSeconds(absl::ToUnixSeconds(step.since)),
           .state = step.uncertain() ? core::StepState::kUncertain : core::StepState::kHeld});
    }
    if (!one.last_error.empty()) {
      volume.last_error = one.last_error;
      volume.last_error_time = absl::FromUnixSeconds(absl::ToUnixSeconds(one.last_error_time));
    }
    if (!volume.steps.empty() || !volume.last_error.empty()) volumes.push_back(std::move(volume));
  }
  // A long list is cut, and must not lose these.
  std::ranges::sort(volumes, {}, [](const VolumeAnswer& one) {
    return std::tuple(one.sick_mounts.empty(), one.grown_to == 0, one.id);
  });
  return volumes;
}

}  // namespace

NodeAnswer Queries::OwnAnswer() const {
  const core::Report report = local_report_();
  NodeAnswer answer = {.failing = report.failures,
                       .version = report.shim_version,
                       .volumes = VolumesIn(report, expansion_),
                       .notices = report.notices};
  // The answer is written again whenever it changes, so it leaves out what always does.
  for (core::FailingCall& call : answer.failing) call.since = call.last = absl::UnixEpoch();
  for (const core::CallReport& call : report.calls) {
    if (report.now - call.since < kSlowCall) continue;
    answer.slow.push_back({call.method, call.volume_id, call.name, call.node_id,
                           Name(call.method) + " waits for " + call.waits_for});
  }
  if (const auto topology = plugin_.NodeTopology(); topology.ready() && topology.value().ok())
    answer.topology = *topology.value();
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

NodeTopologies Queries::TopologiesFor(const Self& self, const Cluster& cluster) {
  bool any = false;
  for (const Volume& volume : *cluster.volumes) {
    const std::string topology = volume.ours ? core::TopologyText(volume.topology) : "";
    any = any || !topology.empty();
    if (topology.empty() || volume.topology_in_context) continue;
    kTopologies.Set(ledger_, volume.id, topology);
    // A node learns of it when it is asked for its own.
    if (to_tell_.emplace(volume.id, topology).second) topologies_.clear();
  }
  for (const Node& node : *cluster.nodes) {
    const auto open = open_.find(node.id);
    if (!CanAnswer(node)) {
      topologies_.erase(node.id);  // It may come back with other settings.
    } else if (open != open_.end() && open->second.answer) {
      const NodeAnswer& answer = *open->second.answer;
      // An older shim cannot say.
      if (answer.topology || answer.version.empty())
        topologies_[node.id] = answer.topology.value_or(core::Segments());
    }
  }
  if (any) {
    const auto own = plugin_.NodeTopology();
    if (own.ready() && own.value().ok()) topologies_[self.node_id] = *own.value();
  }
  if (policy_.ignore_topology) return {};
  return {topologies_, /*asks=*/true};
}

void Queries::BeginSurvey() { survey_until_ = executor_.Now() + kSurveyLife; }

std::set<std::string> Queries::Surveyed(const ClusterView& view) const {
  std::set<std::string> nodes;
  // A new service makes the scheduler run, and looking must do no harm.
  if (!IsSurveying() || policy_.repairs.query != core::Mode::kOn ||
      UnreservedUser(view) != nullptr) {
    return nodes;
  }
  for (const Node& node : *view.cluster.nodes) {
    if (CanAnswer(node) && node.id != view.self.node_id) nodes.insert(node.id);
  }
  return nodes;
}

bool Queries::HasAllAnswers(const ClusterView& view) const {
  return std::ranges::all_of(Surveyed(view), [&](const std::string& node_id) {
    return AnswerOf(*view.FindNode(node_id)).ok();
  });
}

void Queries::Reconcile(ReconcilePass& pass, RequestsByNode wanted) {
  const ClusterView& view = pass.view;
  const std::string& self = view.self.node_id;
  const auto requests_for = [&wanted](const std::string& node_id) {
    const auto found = wanted.find(node_id);
    return found == wanted.end() ? Requests() : found->second;
  };
  own_requests_ = requests_for(self);
  // The leader needs no query to tell itself.
  if (wanted.contains(self)) wanted[self] = {};
  for (const Node& node : *view.cluster.nodes) {
    const auto is_unknown = [&](const Volume* volume) {
      return view.ReachOf(*volume, node.id) == Reach::kUnknown;
    };
    if (CanAnswer(node) && node.id != self && std::ranges::any_of(view.volumes(), is_unknown))
      wanted.try_emplace(node.id);
  }
  const std::set<std::string> surveyed = Surveyed(view);
  std::map<std::string, Open> open;
  for (const Service& service : *view.cluster.services) {
    if (!service.query) continue;
    const Query& query = *service.query;
    Open& one = open[query.node_id] = {view.asked, query.answer};
    if (const auto known = open_.find(query.node_id); known != open_.end()) {
      one.since = known->second.since;
      if (query.by_task) one.answer = known->second.answer;
    }
    if (!one.answer && view.asked - one.since < kAnswerTimeout) pass.Expect();
    // A node that has just joined, or was pruned, looks older until its shim has made the image.
    if (one.answer && one.answer->version.empty() && topologies_.contains(query.node_id) &&
        view.asked - one.since < kImageMadeWithin) {
      wanted.try_emplace(query.node_id);
    }
    if (one.answer && one.answer->topology && !topologies_.contains(query.node_id)) pass.Expect();
    if (query.node_id == self && !view.leads()) own_requests_ = query.requests;
    Follow(pass, service, wanted.contains(query.node_id) || surveyed.contains(query.node_id),
           requests_for(query.node_id));
  }
  open_ = std::move(open);

  for (const std::string& node_id : surveyed)
    Create(pass, node_id, /*survey=*/true, requests_for(node_id));
  for (const auto& [node_id, requests] : wanted) {
    if (view.FindNode(node_id) != nullptr && (node_id != self || view.managers() > 1))
      Create(pass, node_id, /*survey=*/false, requests);
  }
}

void Queries::Follow(ReconcilePass& pass, const Service& service, bool wanted, Requests requests) {
  const Query& query = *service.query;
  requests.topologies = query.requests.topologies;  // Those do not go out of date.
  const Node* node = pass.view.FindNode(query.node_id);
  const bool fits = node != nullptr && query.by_task != node->manager;
  const bool young = query.survey && !pass.Lasted("survey " + service.id, kSurveyLife);
  const bool done =
      (!fits || !wanted) && pass.Lasted("answered " + service.id, kUnwantedFor) && !young;
  if ((done || requests != query.requests) && pass.may_repair) {
    pass.Repair(
        "unquery " + service.id, core::Mode::kOn, "",
        {"query", "removing the service " + service.name +
                      (done ? ", which has been answered" : ", whose requests are out of date")},
        Ask([&api = api_, id = service.id] { return api.RemoveService(id); }));
  } else if (query.by_task && busy_.insert(service.id).second) {
    executor_.Spawn(Read(service.id, query.node_id));
  } else if (!query.by_task && query.node_id == pass.view.self.node_id) {
    if (query.answer == OwnAnswer() || !busy_.insert(service.id).second) return;
    executor_.Spawn(Write(service.id, !query.answer, [this, service](const NodeAnswer& own) {
      return api_.AnswerInLabel(service, own);
    }));
  }
}

// A query changes nothing of the user's, so for a survey any manager may create one.
void Queries::Create(ReconcilePass& pass, const std::string& node_id, bool survey,
                     Requests requests) {
  if (open_.contains(node_id)) return;
  requests.topologies = to_tell_;
  const Node& node = *pass.view.FindNode(node_id);
  const Query query = {.node_id = node_id,
                       .by_task = !node.manager,
                       .survey = survey,
                       .requests = std::move(requests)};
  const core::Reason why(
      "query", "creating a service that asks the shim on " + node.name + " what it knows");
  core::Repair create = Ask([&api = api_, query] { return api.CreateQuery(query); });
  if (survey) return pass.RepairAnywhere("query " + node_id, "", why, std::move(create));
  pass.Repair("query " + node_id, policy_.repairs.query, "", why, std::move(create));
}

void Queries::Answer(const std::vector<Container>& containers) {
  std::erase_if(written_, [&](const auto& entry) {
    return std::ranges::find(containers, entry.first, &Container::id) == containers.end();
  });
  own_requests_ = {};
  // Docker lists the newest first.
  const auto newest = std::ranges::find_if(containers, &Container::query);
  if (newest != containers.end()) own_requests_ = newest->requests;
  for (const Container& container : containers) {
    if (!container.query) continue;
    for (const auto& [id, topology] : container.requests.topologies)
      kTopologies.Set(ledger_, id, topology);
    const auto last = written_.find(container.id);
    const bool first = last == written_.end();
    if ((!first && last->second == OwnAnswer()) || !busy_.insert(container.id).second) continue;
    executor_.Spawn(Write(container.id, first, [this, id = container.id](const NodeAnswer& own) {
      return api_.AnswerInContainer(id, own);
    }));
  }
}

async::Task<> Queries::Read(std::string service_id, std::string node_id) {
  const absl::StatusOr<NodeAnswer> answer = co_await api_.ReadAnswer(service_id);
  const auto open = open_.find(node_id);
  if (answer.ok() && open != open_.end()) {
    if (open->second.answer != *answer) changed_.Notify();
    open->second.answer = *answer;
  }
  busy_.erase(service_id);
}

async::Task<> Queries::Write(std::string id, bool first,
                             std::function<Api::Done(const NodeAnswer&)> write) {
  if (first) co_await measure_();
  NodeAnswer answer = OwnAnswer();
  const absl::Status status = co_await write(answer);
  busy_.erase(id);
  if (status.ok() && open_.empty()) written_[id] = std::move(answer);
}

}  // namespace shim::swarm
