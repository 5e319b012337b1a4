#pragma once

#include "commands/rollout/cluster.h"
#include "commands/rollout/messages.h"

namespace shim::rollout {

// A service cannot opt out of it, and so reaches neither Docker's socket nor the plugins' files.
inline constexpr char kRemapsUsers[] =
    "dockerd runs with userns-remap, so no job of Swarm's can have root there: follow the steps by "
    "hand in docs/upgrade.md";

// One task on one node, as seen from the manager. It is the task of a replicated job, which unlike
// that of a service goes on running when its node is drained.
class Job {
 public:
  struct Pull {
    std::string image;
    std::string auth;  // Swarm keeps it with the job, and its API does not give it out.
  };

  // The task has the node's root folder and network.
  static absl::StatusOr<Job> Start(const Cluster& cluster, const Node& node, const Pull& pull,
                                   const Order& order);
  // A task that does nothing, and whose removal is a signal.
  static absl::StatusOr<Job> StartWaiting(const Cluster& cluster, const Node& node,
                                          const Pull& pull, const std::string& role);

  // Only an active node is given a task.
  absl::Status AwaitAssigned() const;
  absl::Status AwaitRunning() const;
  // The next report. The lines for people that come before it go to `say`. A job that has
  // failed gives FAILED_PRECONDITION, unless it has left a swap unfinished.
  absl::StatusOr<Report> AwaitReport(const std::function<void(const std::string&)>& say,
                                     Cluster::Interrupts interrupts = Cluster::Interrupts::kHeed);
  absl::Status Remove() const;

 private:
  Job(const Cluster& cluster, std::string node_id, std::string name)
      : cluster_(&cluster), node_id_(std::move(node_id)), name_(std::move(name)) {}

  static absl::StatusOr<Job> Create(const Cluster& cluster, const Node& node, const Pull& pull,
                                    const std::string& role,
                                    const std::function<void(http::Json& task)>& edit);
  // The state of its first task. ABORTED if that has failed, or its node is down.
  absl::StatusOr<std::string> Progress() const;

  const Cluster* cluster_;
  std::string node_id_;
  std::string name_;
  size_t lines_read_ = 0;
};

}  // namespace shim::rollout
