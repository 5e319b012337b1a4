#include "verify/verify.h"

#include <absl/random/random.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include "base/status.h"
#include "base/text.h"

namespace shim::verify {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(200);
// Long enough for an attach whose outcome was lost to settle.
constexpr absl::Duration kCleanUpTimeout = absl::Minutes(2);

class Verification {
 public:
  Verification(ScratchVolume& volume, const Request& request, const cli::Terminal* progress)
      : volume_(volume), request_(request), progress_(progress) {
    result_.set_volume(volume_.name());
  }

  api::Verified Run() {
    absl::Status status = Exercise();
    if (begun_ && !status.ok()) {
      const absl::Status cleaned = Step("clean up", "", [this] { return CleanUp(); });
      if (!cleaned.ok())
        Warn("the volume " + volume_.name() +
             " is left; once you have mended the cause, run: " + volume_.RemovalCommand());
    }
    result_.set_error(admin::Utf8(base::Why(status)));
    return result_;
  }

 private:
  absl::StatusOr<std::vector<Node>> UsableNodes() {
    ASSIGN_OR_RETURN(std::vector<Node> nodes,
                     volume_.UsableNodes(std::bind_front(&Verification::WarnLeftOut, this)));
    if (nodes.empty()) {
      return absl::FailedPreconditionError("no active node has the plugin " +
                                           volume_.options().driver);
    }
    std::ranges::sort(nodes, {}, &Node::name);
    return nodes;
  }

  absl::Status KeepToTopology(std::vector<Node>& nodes) {
    const auto outside = [this](const Node& node) { return !volume_.Reaches(node); };
    for (const Node& node : nodes) {
      if (outside(node))
        WarnLeftOut(node.name, "it is outside the volume's topology" + volume_.TopologyAdvice());
    }
    std::erase_if(nodes, outside);
    if (!nodes.empty()) return absl::OkStatus();
    return absl::FailedPreconditionError("no active node is inside the volume's topology");
  }

  absl::Status Exercise() {
    ASSIGN_OR_RETURN(std::vector<Node> nodes, UsableNodes());
    begun_ = true;
    const auto create = [this] {
      RETURN_IF_ERROR(volume_.Create());
      return Await([this] { return volume_.IsCreated(); });
    };
    RETURN_IF_ERROR(Step("create", "", create));
    RETURN_IF_ERROR(KeepToTopology(nodes));
    RETURN_IF_ERROR(Use("write", nodes.front()));
    if (nodes.size() > 1) nodes.erase(nodes.begin());
    for (const Node& node : nodes) RETURN_IF_ERROR(Use("read", node));
    return Step("delete", "", [this] { return Await([this] { return volume_.IsDeleted(); }); });
  }

  absl::Status Use(const std::string& action, const Node& node) {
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

  void WarnLeftOut(const std::string& node, const std::string& reason) {
    Warn("node " + node + " is left out, as " + reason);
  }

  void Print(const cli::Row& row) const {
    if (progress_ == nullptr) return;
    progress_->Line(row);
    progress_->Flush();
  }

  ScratchVolume& volume_;
  const Request& request_;
  const cli::Terminal* progress_;
  const absl::Time deadline_ = absl::Now() + request_.timeout;
  bool begun_ = false;
  api::Verified result_;
};

}  // namespace

std::string NewVolumeName() {
  return absl::StrFormat("csi-shim-verify-%08x", absl::Uniform<uint32_t>(absl::BitGen()));
}

api::Verified Verify(ScratchVolume& volume, const Request& request, const cli::Terminal* progress) {
  return Verification(volume, request, progress).Run();
}

}  // namespace shim::verify
