#include "commands/rollout/cluster.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "commands/rollout/messages.h"
#include "engines/swarm/api/specs.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace shim::rollout {
namespace {

using http::Json;
using http::Text;

constexpr absl::Duration kPoll = absl::Milliseconds(200);
constexpr absl::Duration kElectionPatience = absl::Minutes(1);

// One for all plugins, because their rollouts would drain and give back the same nodes.
constexpr char kClaim[] = "csi-shim-rollout";
constexpr absl::Duration kRenewEvery = absl::Seconds(1);
constexpr absl::Duration kEndPatience = absl::Seconds(10);
constexpr absl::Duration kClaimLife = absl::Seconds(6);

absl::StatusOr<Node> ReadNode(const Json& json, const std::string& plugin) {
  static const std::map<std::string, std::string> kArchitectures = {
      {"x86_64", "amd64"}, {"aarch64", "arm64"}, {"armv7l", "arm"}, {"i686", "386"}};
  ASSIGN_OR_RETURN(const std::optional<swarm::Node> known, swarm_api::ReadNode(json, plugin));
  Node node = {*known, Text(json, {"Description", "Platform", "Architecture"}),
               Text(json, {"Spec", "Availability"}),
               OperatorsAvailability(http::At(json, {"Spec"})),
               MovedFor(http::At(json, {"Spec"}), plugin)};
  if (kArchitectures.contains(node.architecture))
    node.architecture = kArchitectures.at(node.architecture);
  if (Text(json, {"Description", "Platform", "OS"}) != "linux") node.architecture.clear();
  return node;
}

std::string WithRole(const std::string& role) {
  return docker::Where({{"label", absl::StrCat(swarm_api::kRoleLabel, "=", role)}});
}

}  // namespace

absl::StatusOr<std::vector<Node>> Cluster::Nodes() const {
  ASSIGN_OR_RETURN(const Json list, docker_.Get("/nodes"));
  std::vector<Node> nodes;
  for (const Json& json : http::Items(list)) {
    ASSIGN_OR_RETURN(nodes.emplace_back(), ReadNode(json, plugin_));
  }
  return nodes;
}

absl::StatusOr<Node> Cluster::NodeWith(const std::string& id) const {
  ASSIGN_OR_RETURN(const Json json, docker_.Get("/nodes/" + http::Escape(id)));
  return ReadNode(json, plugin_);
}

absl::StatusOr<Running> Cluster::RunningTasks() const {
  Running running;
  const auto count = [&](const Json& task) {
    if (Text(task, {"Status", "State"}) == "running" && Text(task, {"DesiredState"}) == "running" &&
        Text(task, {"Spec", "ContainerSpec", "Labels", swarm_api::kRoleLabel}).empty())
      ++running[Text(task, {"ServiceID"})][Text(task, {"NodeID"})];
  };
  RETURN_IF_ERROR(docker_.List("/tasks", "", count).status());
  return running;
}

absl::Status Cluster::RefuseLiveClaim() const {
  Json first;
  const Look look = [&]() -> absl::StatusOr<std::string> {
    const absl::StatusOr<Json> claim = docker_.Get(absl::StrCat("/configs/", kClaim));
    if (absl::IsNotFound(claim.status())) return "";
    RETURN_IF_ERROR(claim.status());
    if (first.is_null()) first = *claim;
    if (*claim == first) return "a sign of life";
    return absl::AbortedError("another csi-shim wrap --all-nodes is at work, on " +
                              Text(*claim, {"Spec", "Labels", swarm_api::kDriverLabel}));
  };
  const absl::Status watched = Await(look, Interrupts::kHeed, kClaimLife);
  return absl::IsDeadlineExceeded(watched) ? absl::OkStatus() : watched;
}

// Any update gives the config a new version.
absl::Status Cluster::RenewClaim() const {
  if (claim_.empty()) return absl::OkStatus();
  const std::string target = "/configs/" + http::Escape(claim_);
  ASSIGN_OR_RETURN(const Json claim, docker_.Get(target));
  if (absl::Now() < renewed_ + kRenewEvery) return absl::OkStatus();
  renewed_ = absl::Now();
  const int64_t version = http::Number(claim, {"Version", "Index"});
  return docker_.Post(absl::StrCat(target, "/update?version=", version), http::At(claim, {"Spec"}))
      .status();
}

absl::Status Cluster::Claim() {
  RETURN_IF_ERROR(RefuseLiveClaim());
  RETURN_IF_ERROR(docker_.Remove(absl::StrCat("/configs/", kClaim)));
  // Swarm wants at least one byte.
  const Json spec = {
      {"Name", kClaim}, {"Labels", swarm_api::Labels(plugin_, "rollout")}, {"Data", "Cg=="}};
  ASSIGN_OR_RETURN(const Json created, docker_.Post("/configs/create", spec));
  claim_ = Text(created, {"ID"});
  return RemoveJobs();
}

absl::Status Cluster::Release() {
  RETURN_IF_ERROR(RemoveJobs());
  absl::StatusOr<std::vector<Node>> nodes;
  RETURN_IF_ERROR(Retry([&] { return (nodes = Nodes()).status(); }));
  for (const Node& node : *nodes) RETURN_IF_ERROR(GiveBack(node.id));
  return docker_.Remove("/configs/" + http::Escape(claim_));
}

// A job must see kEnd first, or it takes the removal of another waiting task for a signal.
absl::Status Cluster::RemoveJobs() const {
  ASSIGN_OR_RETURN(const bool signalled, RemoveServices(kEnd));
  if (signalled) AwaitTasksEnded(kEnd).IgnoreError();  // Its node may be down.
  for (const char* role : {kJobRole, kKeep, kRecall, kBegin})
    RETURN_IF_ERROR(RemoveServices(role).status());
  return absl::OkStatus();
}

absl::StatusOr<bool> Cluster::RemoveServices(const std::string& role) const {
  bool found = false;
  const auto remove = [&]() -> absl::Status {
    ASSIGN_OR_RETURN(const Json jobs, docker_.Get("/services" + WithRole(role)));
    for (const Json& job : http::Items(jobs)) {
      found = true;
      RETURN_IF_ERROR(docker_.Remove("/services/" + http::Escape(Text(job, {"ID"}))));
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(Retry(remove));
  return found;
}

absl::Status Cluster::AwaitTasksEnded(const std::string& role) const {
  const Look look = [&]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const Json tasks, docker_.Get("/tasks" + WithRole(role)));
    const auto runs = [](const Json& task) { return Text(task, {"Status", "State"}) == "running"; };
    return std::ranges::any_of(http::Items(tasks), runs) ? "a waiting task to end" : "";
  };
  return Await(look, Interrupts::kIgnore, kEndPatience);
}

absl::Status Cluster::UpdateNode(const std::string& id,
                                 const std::function<void(Json&)>& edit) const {
  return Retry([&]() -> absl::Status {
    const std::string target = "/nodes/" + http::Escape(id);
    ASSIGN_OR_RETURN(const Json node, docker_.Get(target));
    Json spec = http::At(node, {"Spec"});
    edit(spec);
    if (spec == http::At(node, {"Spec"})) return absl::OkStatus();
    const int64_t version = http::Number(node, {"Version", "Index"});
    return docker_.Post(absl::StrCat(target, "/update?version=", version), spec).status();
  });
}

absl::Status Cluster::SetAvailability(const std::string& node_id,
                                      const std::string& availability) const {
  return UpdateNode(node_id, [&](Json& spec) { rollout::SetAvailability(spec, availability); });
}

absl::Status Cluster::SetSwapping(const std::string& node_id,
                                  const std::optional<Moved>& moved) const {
  return UpdateNode(node_id, [&](Json& spec) { rollout::SetSwapping(spec, plugin_, moved); });
}

absl::Status Cluster::GiveBack(const std::string& node_id) const {
  return UpdateNode(node_id, rollout::GiveBack);
}

absl::Status Cluster::Await(const Look& look, Interrupts interrupts, absl::Duration limit) const {
  for (const absl::Time end = absl::Now() + std::min(limit, timeout_);; absl::SleepFor(kPoll)) {
    if (interrupts == Interrupts::kHeed && interrupted_())
      return absl::CancelledError("interrupted");
    if (absl::IsNotFound(RenewClaim()))
      return absl::AbortedError("another csi-shim wrap --all-nodes has taken over");
    const absl::StatusOr<std::string> awaited = look();
    if (absl::IsAborted(awaited.status())) return awaited.status();
    if (awaited.ok() && awaited->empty()) return absl::OkStatus();
    if (absl::Now() < end) continue;
    return absl::DeadlineExceededError("timed out waiting for " +
                                       awaited.value_or("Docker: " + base::Why(awaited.status())));
  }
}

absl::Status Cluster::Retry(const std::function<absl::Status()>& change) const {
  const Look look = [&]() -> absl::StatusOr<std::string> {
    RETURN_IF_ERROR(change());
    return "";
  };
  return Await(look, Interrupts::kIgnore, kElectionPatience);
}

}  // namespace shim::rollout
