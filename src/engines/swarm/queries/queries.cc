#include "engines/swarm/queries/queries.h"

#include "core/model/report.h"
#include "core/ports/plugin.h"
#include "core/reconcile/mount_monitor.h"
#include "engines/swarm/repairs/unused_marks.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kSlowCall = absl::Seconds(3);
constexpr absl::Duration kAnswerTimeout = absl::Seconds(10);
// A node that has just joined, or was pruned, first has to make the image.
constexpr absl::Duration kSilentAfter = absl::Seconds(20);
// Swarm's retries replace a waiting task now and then, and the query should outlast that.
constexpr absl::Duration kUnwantedFor = absl::Seconds(3);
// The leader removes another manager's queries too, and gives them this long.
constexpr absl::Duration kSurveyLife = absl::Seconds(7);

// A worker's query needs a task, and Swarm gives none to a node that is drained or paused.
bool CanAnswer(const Node& node) {
  return node.up && !node.csi_id.empty() && (node.manager || node.active);
}

std::vector<VolumeAnswer> VolumesIn(const core::Report& report, const NodeExpansion& expansion,
                                    const Requests& asked) {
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
  std::ranges::sort(volumes, {}, [&asked](const VolumeAnswer& one) {
    return std::tuple(one.sick_mounts.empty(), one.grown_to == 0,
                      !asked.unreported.contains(one.id), one.id);
  });
  return volumes;
}

}  // namespace

NodeAnswer Queries::OwnAnswer() const {
  const core::Report report = core_.local_report();
  NodeAnswer answer = {.failing = report.failures,
                       .version = report.shim_version,
                       .volumes = VolumesIn(report, expansion_, own_requests_),
                       .notices = report.notices,
                       .unmounted = unmounted_};
  for (const std::string& record : kOldRecords.Keys(core_.ledger)) {
    if (own_requests_.old_records.contains(record) &&
        kOldRecords.Get(core_.ledger, record)->dropped)
      answer.dropped.insert(record);
  }
  // The answer is written again whenever it changes, so it leaves out what always does.
  for (core::FailingCall& call : answer.failing) call.since = call.last = absl::UnixEpoch();
  for (const core::CallReport& call : report.calls) {
    if (report.now - call.since < kSlowCall) continue;
    answer.slow.push_back({call.method, call.volume_id, call.name, call.node_id,
                           Name(call.method) + " waits for " + call.waits_for});
  }
  if (const auto topology = core_.plugin.NodeTopology(); topology.ready() && topology.value().ok())
    answer.topology = *topology.value();
  return answer;
}

absl::StatusOr<const NodeAnswer*> Queries::AnswerOf(const Node& node) const {
  if (node.id == self_) {
    if (!own_answer_ || own_answer_->first != core_.executor.Now())
      own_answer_ = {core_.executor.Now(), OwnAnswer()};
    return &own_answer_->second;
  }
  const auto open = open_.find(node.id);
  if (open != open_.end() && open->second.answer) return &*open->second.answer;
  if (core_.policy.repairs.query != core::Mode::kOn) {
    return absl::UnavailableError("repair-query is not on, so " + node.name + " is not asked");
  }
  if (open == open_.end() || core_.executor.Now() - open->second.since < kAnswerTimeout) {
    return absl::UnavailableError("the shim on " + node.name + " is being asked");
  }
  return absl::UnavailableError(
      "the shim on " + node.name +
      " does not answer: it is stopped or of another version, or the node is drained");
}

absl::StatusOr<const NodeAnswer*> Queries::RecentAnswerOf(const Node& node) const {
  absl::StatusOr<const NodeAnswer*> answer = AnswerOf(node);
  const auto recent = recent_.find(node.id);
  if (answer.ok() || recent == recent_.end() || !recent->second.answer) return answer;
  return &*recent->second.answer;
}

void Queries::Update(NodeFacts& facts, const Self& self, const Cluster& cluster) {
  self_ = self.node_id;
  facts.unmounted = {{self_, unmounted_}};
  for (const Node& node : *cluster.nodes) {
    const auto open = open_.find(node.id);
    if (node.id != self_) {
      const absl::StatusOr<const NodeAnswer*> answer = RecentAnswerOf(node);
      if (answer.ok()) facts.unmounted[node.id] = (*answer)->unmounted;
    }
    if (!CanAnswer(node)) {
      // It may come back with other settings, or another shim.
      if (auto known = facts.topologies.extract(node.id))
        last_told_[node.id] = std::move(known.mapped());
      facts.silent.erase(node.id);
    } else if (open != open_.end() && open->second.answer) {
      facts.silent.erase(node.id);
      if (const auto& topology = open->second.answer->topology)
        facts.topologies[node.id] = *topology;
    } else if (open != open_.end() && node.id != self.node_id &&
               core_.executor.Now() - open->second.since >= kSilentAfter) {
      facts.silent.insert(node.id);
      // A node stays where it is when its shim is taken out.
      if (auto last = last_told_.extract(node.id)) facts.topologies.insert(std::move(last));
    }
  }
  const auto has_topology = [](const Volume& one) { return one.ours && !one.topology.empty(); };
  if (std::ranges::none_of(*cluster.volumes, has_topology)) return;
  const auto own = core_.plugin.NodeTopology();
  if (own.ready() && own.value().ok()) facts.topologies[self.node_id] = *own.value();
}

void Queries::BeginSurvey() { survey_until_ = core_.executor.Now() + kSurveyLife; }

std::set<std::string> Queries::Surveyed(const ClusterView& view) const {
  std::set<std::string> nodes;
  // A new service makes the scheduler run, and looking must do no harm.
  if (!IsSurveying() || core_.policy.repairs.query != core::Mode::kOn ||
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

void Queries::Reconcile(ReconcilePass& pass) {
  RequestsByNode& wanted = pass.requests;
  const ClusterView& view = pass.view;
  const std::string& self = view.self.node_id;
  const auto requests_for = [&wanted](const std::string& node_id) {
    const auto found = wanted.find(node_id);
    return found == wanted.end() ? Requests() : found->second;
  };
  own_requests_ = requests_for(self);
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
    if (query.node_id == self && !view.leads()) own_requests_ = query.requests;
    Follow(pass, service, wanted.contains(query.node_id) || surveyed.contains(query.node_id),
           requests_for(query.node_id));
  }
  std::erase_if(recent_, [&](const auto& entry) {
    return !wanted.contains(entry.first) || view.asked - entry.second.since > kAnswerTimeout;
  });
  for (auto& [node_id, one] : std::exchange(open_, std::move(open))) {
    if (one.answer) recent_[node_id] = {view.asked, std::move(one.answer)};
  }

  for (const std::string& node_id : surveyed)
    Create(pass, node_id, /*survey=*/true, requests_for(node_id));
  for (const auto& [node_id, requests] : wanted) {
    // The leader needs no query to tell itself, but the next leader has to see its grants.
    const Node* node = view.FindNode(node_id);
    if (node != nullptr && (node->manager || node->active) &&
        (node_id != self || view.managers() > 1))
      Create(pass, node_id, /*survey=*/false, requests);
  }
}

void Queries::Follow(ReconcilePass& pass, const Service& service, bool wanted,
                     const Requests& requests) {
  const Query& query = *service.query;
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
        Remove(api_, Kind::kService, service.id));
  } else if (query.by_task && busy_.insert(service.id).second) {
    core_.executor.Spawn(Read(service.id, query.node_id));
  } else if (!query.by_task && query.node_id == pass.view.self.node_id) {
    if (query.answer == OwnAnswer() || !busy_.insert(service.id).second) return;
    core_.executor.Spawn(
        Write(service.id, !query.answer, [this, answered = query](const NodeAnswer& own) mutable {
          answered.answer = own;
          return api_.Store(answered);
        }));
  }
}

// A query changes nothing of the user's, so for a survey any manager may create one.
void Queries::Create(ReconcilePass& pass, const std::string& node_id, bool survey,
                     Requests requests) {
  if (open_.contains(node_id)) return;
  const Node& node = *pass.view.FindNode(node_id);
  const Query query = {.node_id = node_id,
                       .by_task = !node.manager,
                       .survey = survey,
                       .requests = std::move(requests)};
  const core::Reason why(
      "query", "creating a service that asks the shim on " + node.name + " what it knows");
  core::Repair create = Store(api_, query);
  if (survey) return pass.RepairAnywhere("query " + node_id, "", why, std::move(create));
  pass.Repair("query " + node_id, core_.policy.repairs.query, "", why, std::move(create));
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
    const auto last = written_.find(container.id);
    const bool first = last == written_.end();
    if ((!first && last->second == OwnAnswer()) || !busy_.insert(container.id).second) continue;
    core_.executor.Spawn(
        Write(container.id, first, [this, id = container.id](const NodeAnswer& own) {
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
  if (first) co_await core_.mounts.Measure();
  NodeAnswer answer = OwnAnswer();
  const absl::Status status = co_await write(answer);
  busy_.erase(id);
  if (status.ok() && open_.empty()) written_[id] = std::move(answer);
}

}  // namespace shim::swarm
