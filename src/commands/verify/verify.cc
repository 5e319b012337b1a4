#include "commands/verify/verify.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include "commands/verify/task.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace shim::verify {
namespace {

constexpr absl::Duration kPoll = absl::Milliseconds(200);
// Long enough for an attach whose outcome was lost to settle.
constexpr absl::Duration kCleanUpTimeout = absl::Minutes(2);
constexpr absl::Duration kShortestCleanUp = absl::Seconds(15);
// Swarm asks each node for its plugins every 20 s, and Nomad probes one every 10 s.
constexpr absl::Duration kEngineNotices = absl::Seconds(25);

class Verification {
 public:
  Verification(ScratchVolume& volume, const Request& request, const inspect::Terminal* progress)
      : volume_(volume),
        patience_{absl::Now() + request.timeout, request.interrupted},
        clean_up_timeout_(std::clamp(request.timeout, kShortestCleanUp, kCleanUpTimeout)),
        noticed_(std::min(absl::Now() + kEngineNotices - request.plugin_age, patience_.deadline)),
        has_profile_(request.has_profile),
        progress_(progress) {
    result_.set_volume(volume_.name());
    for (const std::string& warning : request.warnings) Warn(warning);
  }

  api::Verified Run() {
    const absl::Status status = Exercise();
    if (begun_ && !status.ok()) CleanUp();
    result_.set_error(admin::Utf8(base::Why(status)));
    return result_;
  }

 private:
  void AwaitNewPlugin() {
    while (absl::Now() < noticed_ && !patience_.interrupted()) {
      bool all = true;
      const auto nodes = volume_.UsableNodes([&all](const auto&, const auto&) { all = false; });
      if (all && nodes.ok() && !nodes->empty()) return;
      absl::SleepFor(kPoll);
    }
  }

  absl::StatusOr<std::vector<Node>> UsableNodes() {
    AwaitNewPlugin();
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
      if (outside(node)) WarnLeftOut(node.name, "it is outside the volume's topology");
    }
    std::erase_if(nodes, outside);
    if (!nodes.empty()) return absl::OkStatus();
    return absl::FailedPreconditionError("no active node is inside the volume's topology");
  }

  absl::Status Exercise() {
    ASSIGN_OR_RETURN(std::vector<Node> nodes, UsableNodes());
    begun_ = true;
    RETURN_IF_ERROR(Create("create", volume_));
    may_have_users_data_ = !has_profile_ && !volume_.options().parameters.empty();
    RETURN_IF_ERROR(KeepToTopology(nodes));
    const Node& first = nodes.front();
    RETURN_IF_ERROR(Use("write", volume_, first, {.text = text_}, Occasion::kCreated));
    for (const Node& node : nodes)
      RETURN_IF_ERROR(
          Read("read", node, &node == &first ? Occasion::kStagedAgain : Occasion::kMoved));
    if (absl::StatusOr<std::unique_ptr<Trials>> trials = volume_.MakeTrials(); trials.ok()) {
      trials_ = *std::move(trials);
      if (trials_->offers().snapshots()) RETURN_IF_ERROR(TryRestore(nodes));
      if (trials_->offers().clones()) RETURN_IF_ERROR(TryClone(nodes));
      RETURN_IF_ERROR(TryUsageAndResize(first));
    } else {
      Warn("snapshots, clones and resizing are not tried, as " + base::Why(trials.status()));
    }
    return Delete("delete", volume_);
  }

  absl::Status TryRestore(const std::vector<Node>& nodes) {
    has_snapshot_ = true;
    RETURN_IF_ERROR(Step("snapshot", "", [this] { return trials_->CreateSnapshot(patience_); }));
    // Only a source that has moved on can be seen to be rolled back.
    const std::string taken = std::exchange(text_, text_ + "-later");
    RETURN_IF_ERROR(
        Use("write again", volume_, nodes.front(), {taken, text_}, Occasion::kStagedAgain));
    RETURN_IF_ERROR(TryCopy("restore", trials_->Restored(), taken, nodes));
    RETURN_IF_ERROR(
        Step("delete the snapshot", "", [this] { return trials_->RemoveSnapshot(patience_); }));
    has_snapshot_ = false;
    return Read("check the source", nodes.front(), Occasion::kCopyRemoved);
  }

  absl::Status TryClone(const std::vector<Node>& nodes) {
    RETURN_IF_ERROR(TryCopy("clone", trials_->Cloned(), text_, nodes));
    return Read("check the source", nodes.front(), Occasion::kCopyRemoved);
  }

  // The copy is written to and deleted, and neither must show in its source.
  absl::Status TryCopy(const std::string& step, std::unique_ptr<ScratchVolume> copy,
                       const std::string& expected, const std::vector<Node>& nodes) {
    copy_ = std::move(copy);
    RETURN_IF_ERROR(copy_->UsableNodes([](const auto&, const auto&) {}).status());
    RETURN_IF_ERROR(Create(step, *copy_));
    const auto node =
        std::ranges::find_if(nodes, [this](const Node& one) { return copy_->Reaches(one); });
    if (node == nodes.end()) {
      Warn("the " + step + " is not read, as no usable node is inside its topology");
    } else {
      RETURN_IF_ERROR(Use("read", *copy_, *node, {expected, copy_->name()}, Occasion::kCopied));
    }
    RETURN_IF_ERROR(Delete("delete the copy", *copy_));
    copy_.reset();
    return absl::OkStatus();
  }

  absl::Status TryUsageAndResize(const Node& node) {
    const api::Offers& offers = trials_->offers();
    const auto resize = [this] { return trials_->Resize(patience_); };
    if (offers.usage() || offers.online_resize()) {
      RETURN_IF_ERROR(
          Step("hold", node.name, [&] { return RunOn(volume_, node, {.holds = true}).status(); }));
      if (offers.usage()) {
        RETURN_IF_ERROR(Step("usage", node.name, [this] {
          return Await(volume_, [this] { return trials_->HasUsage(); });
        }));
      }
      if (offers.online_resize()) RETURN_IF_ERROR(Step("resize", node.name, resize));
      RETURN_IF_ERROR(Release(volume_, node));
    }
    if (!offers.resize()) return absl::OkStatus();
    if (!offers.online_resize()) RETURN_IF_ERROR(Step("resize", "", resize));
    return Read("read after the resize", node, Occasion::kGrown);
  }

  absl::Status Create(const std::string& step, ScratchVolume& volume) {
    return Step(step, "", [&] {
      RETURN_IF_ERROR(volume.Create());
      return Await(volume, [&] { return volume.IsCreated(); });
    });
  }

  absl::Status Delete(const std::string& step, ScratchVolume& volume) {
    return Step(step, "", [&] { return Await(volume, [&] { return volume.IsDeleted(); }); });
  }

  absl::Status Read(const std::string& step, const Node& node, Occasion occasion) {
    return Use(step, volume_, node, {.expected = text_}, occasion);
  }

  // Mounts the volume for one task, and has it unstaged again.
  absl::Status Use(const std::string& step, ScratchVolume& volume, const Node& node,
                   const Task& task, Occasion occasion) {
    std::string warning;
    RETURN_IF_ERROR(Step(step, node.name, [&]() -> absl::Status {
      const absl::StatusOr<Finding> found = RunOn(volume, node, task);
      if (!found.ok() && occasion == Occasion::kGrown && !absl::IsCancelled(found.status()))
        return {found.status().code(), base::Why(found.status()) + "; " + kCannotMountGrown};
      RETURN_IF_ERROR(found.status());
      may_have_users_data_ = false;
      has_users_data_ = *found == Finding::kNotEmpty;
      holds_no_owners_ = holds_no_owners_ || *found == Finding::kHoldsNoOwners;
      if (*found == Finding::kNone) return absl::OkStatus();
      if (!IsBearable(*found, occasion)) return absl::DataLossError(FaultOf(*found, occasion));
      warning = FaultOf(*found, occasion);
      return absl::OkStatus();
    }));
    if (!warning.empty() && std::ranges::count(result_.warnings(), warning) == 0) Warn(warning);
    return Release(volume, node);
  }

  // A limit of the storage, or one that the shim tells of at each restore.
  bool IsBearable(Finding found, Occasion occasion) const {
    if (found != Finding::kOwnersChanged)
      return found == Finding::kHoldsNoOwners || found == Finding::kNoTools;
    return holds_no_owners_ || (occasion == Occasion::kCopied && has_snapshot_ &&
                                trials_->offers().restore_drops_owners());
  }

  absl::StatusOr<Finding> RunOn(ScratchVolume& volume, const Node& node, const Task& task) const {
    RETURN_IF_ERROR(volume.StartTask(task, node));
    Finding found = Finding::kNone;
    RETURN_IF_ERROR(Await(volume, [&]() -> absl::StatusOr<bool> {
      ASSIGN_OR_RETURN(const std::optional<Finding> now, volume.TaskFinding());
      found = now.value_or(found);
      return now.has_value();
    }));
    return found;
  }

  absl::Status Release(ScratchVolume& volume, const Node& node) {
    return Step("release", node.name, [&] {
      RETURN_IF_ERROR(volume.RemoveTask());
      return Await(volume, [&] { return volume.IsReleased(); });
    });
  }

  absl::Status Await(const ScratchVolume& volume,
                     const std::function<absl::StatusOr<bool>()>& happened) const {
    for (int polls = 1;; ++polls) {
      ASSIGN_OR_RETURN(const bool done, happened());
      if (done) return absl::OkStatus();
      if (patience_.interrupted()) return absl::CancelledError("interrupted");
      const bool late = absl::Now() >= patience_.deadline;
      const std::string obstacle = late || polls % 5 == 0 ? volume.Obstacle(/*lasting=*/!late) : "";
      if (late)
        return absl::DeadlineExceededError(obstacle.empty() ? "timed out"
                                                            : "timed out: " + obstacle);
      if (!obstacle.empty()) return absl::UnknownError(obstacle);
      absl::SleepFor(kPoll);
    }
  }

  // Some storage deletes a volume only after what was made from it.
  void CleanUp() {
    const absl::Time end = absl::Now() + clean_up_timeout_;
    std::vector<std::pair<std::string, std::string>> left;
    const auto remove = [&](ScratchVolume& volume) {
      for (; !volume.IsDeleted().value_or(false); absl::SleepFor(kPoll)) {
        if (absl::Now() < end) continue;
        left.emplace_back("the volume " + volume.name(), volume.RemovalCommand());
        return absl::DeadlineExceededError("timed out: " + volume.Obstacle(/*lasting=*/false));
      }
      return absl::OkStatus();
    };
    Step("clean up", "", [&] {
      if (has_users_data_) return Forget(end);
      if (may_have_users_data_) {
        Warn(absl::StrCat("the volume ", volume_.name(),
                          " is left, as no task has seen whether it is empty; unless one of its "
                          "options names a folder with your files, run: ",
                          volume_.RemovalCommand()));
        return volume_.RemoveTask();
      }
      absl::Status status = copy_ ? remove(*copy_) : absl::OkStatus();
      const absl::Status removed =
          has_snapshot_ ? trials_->RemoveSnapshot({end}) : absl::OkStatus();
      if (!removed.ok()) left.emplace_back("its snapshot", trials_->SnapshotRemovalCommand());
      status.Update(removed);
      status.Update(remove(volume_));
      return status;
    }).IgnoreError();
    for (const auto& [what, command] : left)
      Warn(absl::StrCat(what, " is left; once you have mended the cause, run: ", command));
  }

  absl::Status Forget(absl::Time end) {
    while (!(volume_.RemoveTask().ok() && volume_.IsReleased().value_or(false)) &&
           absl::Now() < end)
      absl::SleepFor(kPoll);
    absl::Status forgotten = volume_.Forget();
    if (!forgotten.ok())
      Warn("the volume " + volume_.name() + " is left, and deleting it would delete those files");
    return forgotten;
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
    Print({status.ok() ? inspect::Words("ok      ", inspect::Tone::kGood)
                       : inspect::Words("failed  ", inspect::Tone::kBad),
           absl::StrFormat("%5.1fs  ", step.seconds()), what});
    return base::Within(what + " failed", status);
  }

  void Warn(const std::string& text) {
    result_.add_warnings(admin::Utf8(text));
    Print({{"warning ", inspect::Tone::kWarning}, text});
  }

  void WarnLeftOut(const std::string& node, const std::string& reason) {
    Warn("node " + node + " is left out, as " + reason);
  }

  void Print(const inspect::Row& row) const {
    if (progress_ == nullptr) return;
    progress_->Line(row);
    progress_->Flush();
  }

  ScratchVolume& volume_;
  const disks::Patience patience_;
  const absl::Duration clean_up_timeout_;
  const absl::Time noticed_;  // By then the engine knows of every node's plugin.
  const bool has_profile_;
  const inspect::Terminal* progress_;
  std::unique_ptr<Trials> trials_;
  std::unique_ptr<ScratchVolume> copy_;
  std::string text_ = volume_.name();  // What the volume holds.
  bool has_snapshot_ = false;
  bool has_users_data_ = false;
  bool may_have_users_data_ = false;  // Until a task has looked.
  bool holds_no_owners_ = false;
  bool begun_ = false;
  api::Verified result_;
};

}  // namespace

api::Verified Verify(ScratchVolume& volume, const Request& request,
                     const inspect::Terminal* progress) {
  return Verification(volume, request, progress).Run();
}

}  // namespace shim::verify
