#include "commands/rollout/job.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "engines/swarm/api/specs.h"
#include "lib/base/status.h"

namespace shim::rollout {
namespace {

using http::Json;
using http::Text;

constexpr int kMostLines = 1000;
// A swap that has disabled the plugin finishes first.
constexpr absl::Duration kStopGrace = absl::Minutes(5);

}  // namespace

absl::StatusOr<Job> Job::Create(const Cluster& cluster, const Node& node, const Pull& pull,
                                const std::string& role, const std::function<void(Json&)>& edit) {
  Job job(cluster, node.id,
          absl::StrCat("csi-shim-", role, "-", swarm_api::Mark(cluster.plugin()), "-", node.id));
  Json spec = swarm_api::TaskSpec(job.name_, cluster.plugin(), role, node.id);
  spec["Mode"] = {{"ReplicatedJob", {{"MaxConcurrent", 1}, {"TotalCompletions", 1}}}};
  Json& task = spec["TaskTemplate"];
  task["RestartPolicy"] = {{"Condition", "none"}};
  task["ContainerSpec"]["Image"] = pull.image;
  edit(task);
  const http::Request request = {
      .method = "POST",
      .target = "/services/create",
      .headers = {{"Content-Type", "application/json"}, {"X-Registry-Auth", pull.auth}},
      .body = http::Dump(spec)};
  RETURN_IF_ERROR(cluster.Retry([&] {
    const absl::Status created = cluster.docker().Send(request).status();
    return absl::IsAlreadyExists(created) ? absl::OkStatus() : created;
  }));
  return job;
}

absl::StatusOr<Job> Job::Start(const Cluster& cluster, const Node& node, const Pull& pull,
                               const Order& order) {
  return Create(cluster, node, pull, kJobRole, [&](Json& task) {
    task["Networks"] = Json::array({{{"Target", "host"}}});
    Json& container = task["ContainerSpec"];
    for (const char* limit : {"User", "ReadOnly", "CapabilityDrop"}) container.erase(limit);
    container["Args"] = {"wrap-job", Encode(order)};
    container["StopGracePeriod"] = absl::ToInt64Nanoseconds(kStopGrace);
    container["Privileges"] = {{"SELinuxContext", {{"Disable", true}}}};
    // A private copy of the node's mounts would keep its volumes mounted.
    container["Mounts"] = Json::array({{{"Type", "bind"},
                                        {"Source", "/"},
                                        {"Target", kHostFolder},
                                        {"BindOptions", {{"Propagation", "rslave"}}}}});
  });
}

absl::StatusOr<Job> Job::StartWaiting(const Cluster& cluster, const Node& node, const Pull& pull,
                                      const std::string& role) {
  return Create(cluster, node, pull, role, [](Json&) {});
}

absl::StatusOr<std::string> Job::Progress() const {
  const absl::StatusOr<Node> node = cluster_->NodeWith(node_id_);
  if (absl::IsNotFound(node.status())) return absl::AbortedError("it has left the swarm");
  if (node.ok() && !node->up) return absl::AbortedError("it has gone down");
  ASSIGN_OR_RETURN(const Json tasks,
                   cluster_->docker().Get("/tasks" + docker::Where({{"service", name_}})));
  std::string state = "new";
  for (const Json& task : http::Items(tasks)) {
    state = Text(task, {"Status", "State"});
    const std::string error = Text(task, {"Status", "Err"});
    if (error.starts_with("No such image")) {
      return absl::AbortedError("it cannot pull " + Text(task, {"Spec", "ContainerSpec", "Image"}) +
                                "; dockerd's log there says why");
    }
    if (absl::StrContains(error, "when user namespaces are enabled"))
      return absl::AbortedError(absl::StrCat("its ", kRemapsUsers));
    if (state == "rejected" || state == "failed" || state == "shutdown" || state == "orphaned")
      return absl::AbortedError(absl::StrCat("its job is ", state, ": ", error));
  }
  return state;
}

absl::Status Job::AwaitAssigned() const {
  return cluster_->Await([&]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const std::string state, Progress());
    return state == "new" || state == "allocated" || state == "pending" ? "Swarm to place its job"
                                                                        : "";
  });
}

absl::Status Job::AwaitRunning() const {
  return cluster_->Await([&]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const std::string state, Progress());
    return state == "running" ? "" : "its job, which is " + state;
  });
}

absl::StatusOr<Report> Job::AwaitReport(const std::function<void(const std::string&)>& say,
                                        Cluster::Interrupts interrupts) {
  std::optional<Report> report;
  const Cluster::Look look = [&]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const std::string state, Progress());
    std::string awaited = "the report of its job, which is " + state;
    if (state != "running" && state != "complete") return awaited;
    ASSIGN_OR_RETURN(const std::string log, cluster_->docker().ServiceLog(name_, kMostLines));
    // Swarm's own complaints do not come through the task's terminal, and end otherwise.
    const std::vector<std::string> lines = absl::StrSplit(log, "\r\n");
    while (!report && lines_read_ + 1 < lines.size()) {
      const std::string& line = lines[lines_read_++];
      report = DecodeReport(line);
      if (!report) say(line);
    }
    return report ? "" : awaited;
  };
  RETURN_IF_ERROR(cluster_->Await(look, interrupts));
  if (report->error.empty()) return *report;
  return report->state == State::kUnfinished ? absl::UnknownError(report->error)
                                             : absl::FailedPreconditionError(report->error);
}

absl::Status Job::Remove() const {
  return cluster_->Retry([&] { return cluster_->docker().Remove("/services/" + name_); });
}

}  // namespace shim::rollout
