#include "engines/nomad/node/mount_guard.h"

#include "core/calls/forced.h"
#include "core/model/unfinished.h"
#include "engines/nomad/state/view.h"
#include "lib/base/text.h"

namespace shim::nomad {
namespace {

using core::Request;

constexpr absl::Duration kFirstPause = absl::Milliseconds(200);
constexpr absl::Duration kLongestPause = absl::Seconds(2);
constexpr char kOldMount[] = "the old mount to go, from before it was taken from this node";

// A mount that waited would keep its claim, and so keep the copy from being made again.
absl::Status Unfinished() {
  return absl::FailedPreconditionError(std::string("not mounted, as ") + core::kUnfinished + "; " +
                                       core::kUnfinishedRemedy);
}

bool IsExclusive(const Request& mount) {
  return core::IsSingleNode(mount.access) ||
         (mount.access == core::Access::kMultiNodeSingleWriter &&
          !IsReadOnly(core::PlaceOf(mount)));
}

// A client that restarts repeats the calls for an allocation that runs, and that must not fail.
bool IsRepeat(const core::Ledger& ledger, const Request& mount) {
  return std::ranges::any_of(
      ledger.Steps(mount.volume_id, core::Level::kPublished), [&](const core::Step& publish) {
        return publish.state == core::StepState::kHeld &&
               (mount.method == core::Method::kStage || publish.place == mount.target_path);
      });
}

using Marks = Reply<std::map<std::string, uint64_t>>;

// Those that say that a publish's volume is unfinished. They are read beside the other checks.
Marks AskForMarks(Link& link, const Request& mount) {
  const std::optional<TargetPath> target = ParseTargetPath(mount.target_path);
  if (target) return link.api.Variables(link.paths().Unfinished(target->volume));
  return Marks::Ready(std::map<std::string, uint64_t>());
}

// Whether there is one, and the publish is for any job but the one that fills the volume.
async::Task<absl::StatusOr<bool>> IsPremature(Link& link, const Request& mount, Marks asked) {
  const auto marks = co_await asked;
  if (!marks.ok()) co_return marks.status();
  if (marks->empty()) co_return false;
  const std::optional<TargetPath> target = ParseTargetPath(mount.target_path);
  const auto listed = co_await link.api.AllocationsOn(link.own_node_id);
  const auto allocations = listed.value_or(std::vector<Allocation>());
  const auto own = std::ranges::find(allocations, target->allocation, &Allocation::id);
  co_return own == allocations.end() ||
      (marks->contains(link.paths().Unfinished(VolumeName{own->job.space, target->volume})) &&
       !own->job.id.starts_with(core::kFillPrefix));
}

// One mount's wait. Each check gives what it waits for, or an empty text.
class Admission {
 public:
  Admission(const MountGuard& guard, core::Operation& operation)
      : guard_(guard), link_(guard.link), operation_(operation), request_(operation.request) {
    for (const Mount& mount : guard.watcher.view()->Of(request_.volume_id).mounts)
      records_.insert(mount.path);
  }

  async::Task<std::string> Try() {
    // The next try may be far off, and the API has often come back together with Nomad's calls.
    if (link_.own_node_id.empty()) co_await guard_.ask_for_node_id();
    if (link_.own_node_id.empty()) co_return "Nomad's API to say which node this is";
    if (guard_.node.IsRevoked(request_.volume_id)) co_return kOldMount;
    const Marks marks = AskForMarks(link_, request_);
    // A node that has to wait writes no record, or the one that it waits for might wait for it.
    std::string awaited;
    if (!guard_.node.HasAnnounced(request_)) awaited = co_await Check();
    if (!awaited.empty()) co_return awaited;
    const absl::Status announced = co_await guard_.node.Announce(operation_, /*required=*/true);
    has_record_ = false;
    awaited = announced.ok() ? co_await Check() : Unchecked(announced);
    // It is deleted when this node is taken for gone.
    if (awaited.empty() && !has_record_) awaited = "its record to be written again";
    if (awaited.empty()) {
      const absl::StatusOr<bool> premature = co_await IsPremature(link_, request_, marks);
      if (premature.value_or(true))
        awaited = premature.ok() ? core::kUnfinished : Unchecked(premature.status());
    }
    if (!awaited.empty()) guard_.node.Withdraw(request_.volume_id);
    co_return awaited;
  }

  const std::set<std::string>& passed_over() const { return passed_over_; }

 private:
  static std::string Unchecked(const absl::Status& error) {
    return "Nomad's API to show that nothing else writes to it (" + base::Why(error) + ")";
  }

  // By repair-guard.
  std::string IfGuarded(const std::string& awaited) const {
    const core::Reason why("guard", "its mount waits for " + awaited);
    return link_.tracer.Permits(link_.policy.repairs.guard, request_.volume_id, why) ? awaited : "";
  }

  async::Task<std::string> CheckThisNode() {
    if (request_.method != core::Method::kPublish) co_return "";
    const auto other = co_await guard_.node.users().FindBeside(request_);
    if (!other.ok()) co_return IfGuarded(Unchecked(other.status()));
    co_return other->has_value() ? IfGuarded(Mention(**other) + " to stop") : "";
  }

  async::Task<std::string> Check() {
    if (std::string here = co_await CheckThisNode(); !here.empty()) co_return here;
    const auto listed = co_await link_.api.Variables(link_.paths().Mounts());
    if (!listed.ok()) co_return Unchecked(listed.status());
    for (const auto& [path, index] : *listed) {
      if (path.ends_with("/" + Key(request_.volume_id))) records_.insert(path);
    }
    for (const std::string& path : records_) {
      std::string awaited = co_await CheckRecord(path);
      if (!awaited.empty()) co_return awaited;
    }
    co_return "";
  }

  async::Task<std::string> CheckRecord(const std::string& path) {
    const auto read = co_await link_.api.ReadVariable(path, Block());
    if (read.ok() && read->index == 0) co_return "";
    const absl::StatusOr<Mount> mount = read.ok() ? DecodeMount(*read) : read.status();
    if (!mount.ok()) co_return Unchecked(base::Within("the Variable " + path, mount.status()));
    const bool own = mount->node_id == link_.own_node_id;
    has_record_ = has_record_ || own;
    if (own && mount->revoked) co_return kOldMount;
    if (own || mount->fenced || (mount->read_only && !core::IsSingleNode(request_.access)))
      co_return "";
    const auto node = co_await link_.api.ReadNode(mount->node_id, link_.deployment.plugin, Block());
    if (!node.ok()) co_return Unchecked(node.status());
    const std::string name = node->has_value() ? (*node)->name : mount->node;
    std::string awaited;
    if (node->has_value() && (*node)->status == Node::Status::kReady) {
      awaited = IfGuarded("node " + name + " to unmount it");
    } else if (node->has_value() && link_.policy.hold_down_node_detach) {
      awaited = "node " + name + ", which is not ready and may still be writing";
    }
    if (awaited.empty()) passed_over_.insert(name);
    co_return awaited;
  }

  const MountGuard& guard_;
  Link& link_;
  core::Operation& operation_;
  const Request& request_;
  std::set<std::string> records_;      // Any that was listed, in case a later list leaves it out.
  std::set<std::string> passed_over_;  // The nodes that have it mounted, and are not waited for.
  bool has_record_ = false;
};

}  // namespace

async::Task<absl::Status> MountGuard::Admit(core::Operation& operation) const {
  const Request& request = operation.request;
  if (!link.Guards() || !IsExclusive(request) || IsRepeat(link.ledger, request)) {
    if (link.own_node_id.empty()) co_await ask_for_node_id();
    const bool checks = link.Guards() && !IsRepeat(link.ledger, request);
    const Marks marks = AskForMarks(link, checks ? request : Request());
    absl::Status announced = co_await node.Announce(operation, /*required=*/false);
    while (node.IsRevoked(request.volume_id) && !IsRepeat(link.ledger, request)) {
      operation.waits_for = kOldMount;
      if (operation.callers.empty() || link.operations.stopping) {
        node.Withdraw(request.volume_id);
        co_return absl::UnavailableError(std::string("its mount waits for ") + kOldMount);
      }
      co_await operation.StandAside(kFirstPause);
      announced = co_await node.Announce(operation, /*required=*/false);
    }
    // Such a mount does not wait for an API that fails.
    if (announced.ok()) {
      const absl::StatusOr<bool> premature = co_await IsPremature(link, request, marks);
      if (premature.value_or(false)) co_return Unfinished();
    }
    // A shim that is stopping would not write the record later.
    if (!announced.ok() && link.Guards() && link.operations.stopping &&
        !IsRepeat(link.ledger, request)) {
      node.Withdraw(request.volume_id);
      co_return absl::UnavailableError("the shim is stopping, and cannot record its mount");
    }
    co_return absl::OkStatus();
  }
  Admission admission(*this, operation);
  core::Reason why;
  absl::Duration pause;
  do {
    const std::string awaited = co_await admission.Try();
    if (awaited == core::kUnfinished) co_return Unfinished();
    if (awaited.empty()) {
      for (const std::string& name : admission.passed_over())
        core::NoteForced(link.ledger, link.tracer, request.volume_id, name);
      co_return absl::OkStatus();
    }
    operation.waits_for = awaited;
    why = {"guard", "its mount waits for " + awaited};
    link.tracer.Kept(request.volume_id, why);
    pause = core::Doubled(pause, kFirstPause, kLongestPause);
    // What it waits for may need another call on its volume, such as a monolith's detach. But an
    // unstage that passed a publish would leave that without its source.
    const bool needs_stage =
        request.method == core::Method::kPublish && !request.staging_path.empty();
    if (needs_stage && awaited != kOldMount) {
      co_await async::Sleep(pause);
    } else {
      co_await operation.StandAside(pause);
    }
  } while (!operation.callers.empty() && !link.operations.stopping);
  co_return absl::UnavailableError(why.text);
}

}  // namespace shim::nomad
