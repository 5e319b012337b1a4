#include "verify/verify.h"

#include <absl/random/random.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include "base/status.h"
#include "base/text.h"
#include "engines/swarm/api/objects.h"

namespace shim::verify {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(200);
// Long enough for an attach whose outcome was lost to settle.
constexpr absl::Duration kCleanUpTimeout = absl::Minutes(2);

class Verification {
 public:
  Verification(const docker::Client& docker, const Request& request, const cli::Terminal* progress)
      : docker_(docker), request_(request), progress_(progress) {
    result_.set_volume(name_);
  }

  api::Verified Run() {
    absl::Status status = Exercise();
    if (begun_ && !status.ok()) {
      const absl::Status cleaned = Step("clean up", "", [this] { return CleanUp(); });
      if (!cleaned.ok())
        Warn("the volume " + name_ +
             " is left; once you have mended the cause, run: docker volume rm " + name_);
    }
    result_.set_error(admin::Utf8(base::Why(status)));
    return result_;
  }

 private:
  absl::StatusOr<std::vector<swarm::Node>> UsableNodes() {
    const std::string& driver = request_.volume.driver;
    const absl::StatusOr<http::Json> listed = docker_.Get("/nodes");
    RETURN_IF_ERROR(base::Within("run this on a manager of a swarm", listed.status()));
    std::vector<swarm::Node> nodes;
    for (const http::Json& json : http::Items(*listed)) {
      ASSIGN_OR_RETURN(const std::optional<swarm::Node> node, swarm_api::ReadNode(json, driver));
      if (node->leader && node->csi_id.empty()) {
        return absl::FailedPreconditionError(
            "the leader, " + node->name + ", does not report the plugin " + driver +
            ": see docker plugin ls there; Swarm notices a new plugin within 20 s");
      }
      if (!node->up || http::Text(json, {"Spec", "Availability"}) != "active") {
        Warn("node " + node->name + " is left out, as it is down, paused or drained");
      } else if (node->csi_id.empty()) {
        Warn("node " + node->name + " is left out, as it does not report the plugin");
      } else {
        nodes.push_back(*node);
      }
    }
    if (nodes.empty())
      return absl::FailedPreconditionError("no active node has the plugin " + driver);
    std::ranges::sort(nodes, {}, &swarm::Node::name);
    return nodes;
  }

  // Swarm does not keep the nodes' topology, so only one that names nodes can be followed.
  void KeepToTopology(std::vector<swarm::Node>& nodes) {
    const auto outside = [this](const swarm::Node& node) {
      return !volume_.places().contains(node.csi_id) && !volume_.places().contains(node.name);
    };
    if (std::ranges::all_of(nodes, outside)) return;
    for (const swarm::Node& node : nodes) {
      if (outside(node))
        Warn("node " + node.name +
             " is left out, as it is outside the volume's topology; keep services off it with a "
             "constraint");
    }
    std::erase_if(nodes, outside);
  }

  absl::Status Exercise() {
    ASSIGN_OR_RETURN(std::vector<swarm::Node> nodes, UsableNodes());
    begun_ = true;
    const auto create = [this] {
      RETURN_IF_ERROR(volume_.Create());
      return Await([this] { return volume_.IsCreated(); });
    };
    RETURN_IF_ERROR(Step("create", "", create));
    KeepToTopology(nodes);
    RETURN_IF_ERROR(Use("write", nodes.front()));
    if (nodes.size() > 1) nodes.erase(nodes.begin());
    for (const swarm::Node& node : nodes) RETURN_IF_ERROR(Use("read", node));
    return Step("delete", "", [this] { return Await([this] { return volume_.IsDeleted(); }); });
  }

  absl::Status Use(const std::string& action, const swarm::Node& node) {
    const auto run = [&] {
      RETURN_IF_ERROR(volume_.StartTask(action, node));
      return Await([this] { return volume_.HasTaskEnded(); });
    };
    RETURN_IF_ERROR(Step(action, node.name, run));
    return Step("release", node.name, [this] {
      RETURN_IF_ERROR(volume_.RemoveTask());
      return Await([this] { return volume_.IsReleased(); });
    });
  }

  absl::Status Await(const std::function<absl::StatusOr<bool>()>& happened) const {
    for (int polls = 1;; ++polls) {
      ASSIGN_OR_RETURN(const bool done, happened());
      if (done) return absl::OkStatus();
      if (request_.interrupted()) return absl::CancelledError("interrupted");
      const bool late = absl::Now() >= deadline_;
      const std::string obstacle =
          late || polls % 5 == 0 ? volume_.Obstacle(/*lasting=*/!late) : "";
      if (late)
        return absl::DeadlineExceededError(obstacle.empty() ? "timed out"
                                                            : "timed out: " + obstacle);
      if (!obstacle.empty()) return absl::UnknownError(obstacle);
      absl::SleepFor(kPoll);
    }
  }

  absl::Status CleanUp() {
    for (const absl::Time end = absl::Now() + kCleanUpTimeout; absl::Now() < end;
         absl::SleepFor(kPoll)) {
      if (volume_.IsDeleted().value_or(false)) return absl::OkStatus();
    }
    return absl::DeadlineExceededError("timed out: " + volume_.Obstacle(/*lasting=*/false));
  }

  absl::Status Step(const std::string& name, const std::string& node,
                    const std::function<absl::Status()>& work) {
    const absl::Time start = absl::Now();
    const absl::Status status = work();
    api::Verified::Step& step = *result_.add_steps();
    step.set_step(name);
    step.set_node(admin::Utf8(node));
    step.set_seconds(absl::ToDoubleSeconds(absl::Now() - start));
    step.set_error(admin::Utf8(base::Why(status)));
    const std::string what = node.empty() ? name : name + " on " + node;
    Print({status.ok() ? cli::Words("ok      ", cli::Tone::kGood)
                       : cli::Words("failed  ", cli::Tone::kBad),
           absl::StrFormat("%5.1fs  ", step.seconds()), what});
    return base::Within(what + " failed", status);
  }

  void Warn(const std::string& text) {
    result_.add_warnings(admin::Utf8(text));
    Print({{"warning ", cli::Tone::kWarning}, text});
  }

  void Print(const cli::Row& row) const {
    if (progress_ == nullptr) return;
    progress_->Line(row);
    progress_->Flush();
  }

  const docker::Client& docker_;
  const Request& request_;
  const cli::Terminal* progress_;
  const absl::Time deadline_ = absl::Now() + request_.timeout;
  const std::string name_ =
      absl::StrFormat("csi-shim-verify-%08x", absl::Uniform<uint32_t>(absl::BitGen()));
  ScratchVolume volume_{docker_, name_, request_.volume};
  bool begun_ = false;
  api::Verified result_;
};

}  // namespace

api::Verified Verify(const docker::Client& docker, const Request& request,
                     const cli::Terminal* progress) {
  return Verification(docker, request, progress).Run();
}

}  // namespace shim::verify
