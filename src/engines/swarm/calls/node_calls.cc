#include "engines/swarm/calls/node_calls.h"

#include "core/model/places.h"
#include "core/ports/plugin.h"
#include "core/rules/stage.h"
#include "engines/swarm/calls/guard.h"
#include "engines/swarm/sharing/grants.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

using core::Answer;
using core::Request;

// While an unpublish fails, Swarm's record names the node, and in this time the leader sees that.
constexpr absl::Duration kLeaderNotices = absl::Seconds(5);

}  // namespace

async::Task<Answer> NodeCalls::Stage(core::Operation& operation, Request request) {
  if (const std::optional<Answer> refusal = co_await Screen(request)) co_return *refusal;
  // CSI leaves this to the engine. If it fails, the plugin may still manage, or will say why not.
  if (!request.staging_path.empty()) {
    (co_await host_.MakeFolder(request.staging_path)).IgnoreError();
  }
  co_return co_await Take(operation, std::move(request));
}

async::Task<Answer> NodeCalls::Publish(core::Operation& operation, Request request) {
  if (const std::optional<Answer> refusal = co_await Screen(request)) co_return *refusal;
  request.target_path = co_await links_.Make(request.volume_id, request.target_path);
  const Answer answer = co_await Take(operation, request);
  if (!answer.ok() || (request.access != core::Access::kSingleNodeReader &&
                       request.access != core::Access::kMultiNodeReader)) {
    co_return answer;
  }
  // Containers get the host's copy of the mount, which a plugin's remount does not reach.
  const std::shared_ptr<const core::MountTable> table = co_await host_.Mounts();
  if (table && !core::IsMounted(*table, request.target_path)) co_return answer;
  const absl::Status made = co_await host_.MakeReadOnly(request.target_path);
  if (made.ok()) co_return answer;
  const Answer refusal = tracer_.Refused(request, core::Code::kAborted,
                                         {"read-only", "it would be writable: " + base::Why(made)});
  history_.Record(request, refusal);
  co_return refusal;
}

async::Task<std::optional<Answer>> NodeCalls::Screen(const Request& request) {
  std::optional<core::Reason> why = co_await CheckAttachIsNew(request);
  // Swarm may go on retrying this for no task, so it is no failure to report.
  if (why) co_return tracer_.Refused(request, core::Code::kFailedPrecondition, *why);
  why = co_await CheckTopology(request);
  if (!why) why = co_await CheckAdmission(request);
  if (!why) co_return std::nullopt;
  const Answer refusal = tracer_.Refused(request, core::Code::kFailedPrecondition, *why);
  history_.Record(request, refusal);
  co_return refusal;
}

// The leader checks this too, but a new one skips attaches.
async::Task<std::optional<core::Reason>> NodeCalls::CheckTopology(const Request& request) {
  core::Topology topology = request.topology;
  if (topology.empty()) {
    const std::string record = VolumeAt(core::PlaceOf(request));
    topology = core::ParseTopology(kTopologies.Get(ledger_, record).value_or(""));
  }
  if (topology.empty() || policy_.ignore_topology) co_return std::nullopt;
  const absl::StatusOr<core::Segments> here = co_await plugin_.NodeTopology();
  if (here.ok() && core::Allows(topology, *here)) co_return std::nullopt;
  const std::string node =
      here.ok() ? "this node in " + core::TopologyText({*here}) : base::Why(here.status());
  co_return core::Reason(
      "topology", "not mounted, as it lies in " + core::TopologyText(topology) + " and " + node);
}

async::Task<std::optional<core::Reason>> NodeCalls::CheckAdmission(const Request& request) {
  const core::Context& keys = request.own_keys;
  if (keys.contains(core::kDeclinedKey)) {
    co_return core::Reason("declined",
                           "not mounted, as its attach was meant for a task that may not have it");
  }
  if (!keys.contains(core::kExclusiveKey) || keys.contains(core::kAdmittedKey) ||
      watcher_ == nullptr || !UsesPermits(policy_)) {
    co_return std::nullopt;
  }
  // It was let in before.
  const std::string record = VolumeAt(core::PlaceOf(request));
  for (const core::Step& step : ledger_.Steps(request.volume_id, core::Level::kPublished)) {
    if (VolumeAt(step.place) == record) co_return std::nullopt;
  }
  const bool permitted = co_await watcher_->HasPermit(record);
  if (permitted) co_return std::nullopt;
  co_return core::Reason("permit",
                         "not mounted until the leader's shim permits it, as Swarm has skipped the "
                         "attach and another node may have the volume");
}

async::Task<std::optional<core::Reason>> NodeCalls::CheckAttachIsNew(const Request& request) {
  const std::string& id = request.volume_id;
  const auto attach = request.own_keys.find(core::kAttachKey);
  if (attach == request.own_keys.end() || watcher_ == nullptr || !UsesPermits(policy_))
    co_return std::nullopt;
  if (kReleasedAttach.Get(ledger_, id) == attach->second) {
    const bool permitted = co_await watcher_->HasPermit(VolumeAt(core::PlaceOf(request)));
    ledger_.Edit(id);  // The note lasts for as long as the volume's record.
    if (!permitted) {
      co_return core::Reason("permit",
                             "not mounted again until the leader's shim permits it, as this node "
                             "has let it go and Swarm may be detaching it");
    }
  }
  kReleasedAttach.Erase(ledger_, id);
  kMountedAttach.Set(ledger_, id, attach->second);
  co_return std::nullopt;
}

void NodeCalls::NoteReleased(const std::string& csi_id) {
  for (const std::string& id : kReleasedAttach.Keys(ledger_)) {
    if (ledger_.Find(id) == nullptr) kReleasedAttach.Erase(ledger_, id);
  }
  if (const auto attach = kMountedAttach.Get(ledger_, csi_id))
    kReleasedAttach.Set(ledger_, csi_id, *attach);
  kMountedAttach.Erase(ledger_, csi_id);
}

// Where Swarm has skipped the attach, it has no publish context to give either.
async::Task<Answer> NodeCalls::Take(core::Operation& operation, Request request) {
  if (request.has_publish_context) co_return co_await Forward(operation, request);
  const auto known = contexts_.find(request.volume_id);
  if (known != contexts_.end()) request.publish_context = known->second;
  const Answer answer = co_await Forward(operation, request);
  if (answer.ok() || core::IsUncertain(answer.code)) co_return answer;
  if (request.publish_context) {
    contexts_.erase(request.volume_id);
    co_return answer;
  }
  const bool attached = co_await AttachHere(operation, request);
  if (!attached) co_return answer;
  request.publish_context = contexts_[request.volume_id];
  co_return co_await Forward(operation, request);
}

async::Task<Answer> NodeCalls::Forward(core::Operation& operation, const Request& request) {
  if (request.method == core::Method::kStage) co_return co_await caller_.Send(operation, request);
  co_return co_await stages_.Publish(operation, request);
}

async::Task<bool> NodeCalls::AttachHere(core::Operation& operation, const Request& request) {
  // Without the API nothing makes Swarm connect again, and the shim is no stand-in for its leader.
  if (guard_.api == nullptr) co_return false;
  const absl::StatusOr<core::PluginFacts> facts = co_await plugin_.Facts();
  if (!facts.ok() || !facts->attaches) co_return false;
  const absl::StatusOr<std::string> here = co_await plugin_.NodeId();
  const core::Reason why("skipped-attach",
                         "attaching to this node, because Swarm gave no publish context and the "
                         "plugin failed without");
  if (!here.ok() || !tracer_.Permits(policy_.repairs.attach, request.volume_id, why)) {
    co_return false;
  }
  const Request attach = {.method = core::Method::kAttach,
                          .volume_id = request.volume_id,
                          .node_id = *here,
                          .access = request.access,
                          .wire = request.wire};
  kOwnAttaches.Set(ledger_, attach.volume_id, *here);
  kLostOwnAttaches.Set(ledger_, attach.volume_id);
  detaching_since_.erase(attach.volume_id);
  const Answer answer = co_await SendWithoutKeepingStep(operation, attach, why);
  if (core::IsUncertain(answer.code)) {
    lost_at_[attach.volume_id] = ledger_.Now();
  } else {
    Settle(attach.volume_id);
  }
  if (answer.ok()) contexts_[request.volume_id] = answer.publish_context;
  co_return answer.ok();
}

// Swarm may skip the detach too, before any leader's shim has seen the volume on this node.
async::Task<Answer> NodeCalls::DetachHere(core::Operation& operation, const std::string& csi_id) {
  const std::optional<std::string> here = kOwnAttaches.Get(ledger_, csi_id);
  if (!here) co_return Answer();
  const core::Reason why("skipped-attach", "undoing the attach that this node made for itself");
  const Request detach = core::DetachRequest(csi_id, *here);
  if (MayStillLand(csi_id)) {
    const Answer refusal =
        core::Refusal(core::Code::kUnavailable, "not sent while a lost attach may still land");
    history_.NoteError(detach, refusal);
    tracer_.Kept(csi_id, core::Reason("settle", "this node's own detach is " + refusal.message));
    co_return refusal;
  }
  Settle(csi_id);
  const Answer answer = co_await SendWithoutKeepingStep(operation, detach, why);
  if (!answer.ok() && answer.from_shim) history_.NoteError(detach, answer);
  if (core::IsUncertain(answer.code) || (!answer.ok() && answer.from_shim)) co_return answer;
  // A plugin that will not do it here leaves it to the leader.
  const absl::Time first_try = detaching_since_.try_emplace(csi_id, ledger_.Now()).first->second;
  if (!answer.ok() && ledger_.Now() < first_try + kLeaderNotices) co_return answer;
  detaching_since_.erase(csi_id);
  kOwnAttaches.Erase(ledger_, csi_id);
  co_return Answer();
}

bool NodeCalls::MayStillLand(const std::string& csi_id) const {
  if (!kLostOwnAttaches.Has(ledger_, csi_id)) return false;
  const auto lost = lost_at_.find(csi_id);
  const absl::Time since = lost == lost_at_.end() ? started_ : lost->second;
  return ledger_.Now() < since + policy_.settle_time;
}

void NodeCalls::Settle(const std::string& csi_id) {
  kLostOwnAttaches.Erase(ledger_, csi_id);
  lost_at_.erase(csi_id);
}

// Leaves no step behind: this node would never hear of the leader's detach.
async::Task<Answer> NodeCalls::SendWithoutKeepingStep(core::Operation& operation, Request request,
                                                      core::Reason why) {
  core::Ledger& ledger = ledger_;
  const bool known =
      ledger.Find(request.volume_id, core::Level::kAttached, request.node_id) != nullptr;
  const Answer answer = co_await caller_.Send(operation, request, std::move(why));
  if (!known) ledger.Drop(request.volume_id, core::Level::kAttached, request.node_id);
  co_return answer;
}

// The link stays until all is done, so that a retry goes to the same path.
async::Task<Answer> NodeCalls::Unpublish(core::Operation& operation, Request request) {
  const std::string link = request.target_path;
  request.target_path = co_await links_.Follow(request.volume_id, link);
  const Answer answer = co_await Unmount(operation, request);
  if (answer.ok()) NoteReleased(request.volume_id);
  if (answer.ok() && request.target_path != link) co_await links_.Remove(link);
  co_return answer;
}

// Swarm detaches as soon as this is answered, and sends no unstage in between.
async::Task<Answer> NodeCalls::Unmount(core::Operation& operation, Request request) {
  const std::string& id = request.volume_id;
  std::vector<std::string> staging_paths = co_await StagingPathsOf(request);
  const Answer answer = co_await caller_.Send(operation, request);
  if (!answer.ok()) co_return answer;
  if (const std::optional<Answer> refusal = co_await guard_.AfterUnpublish(request)) {
    co_return *refusal;
  }
  contexts_.erase(id);
  Answer rest;
  const core::Reason why("unstage", "Swarm sends no unstage after the last unpublish");
  if (!staging_paths.empty() && !tracer_.Permits(policy_.repairs.unstage, id, why))
    staging_paths.clear();
  if (staging_paths.empty()) co_await stages_.SendOwedUnstages(operation, id, core::Grace::kUsual);
  for (const std::string& path : staging_paths) {
    if (rest.ok()) rest = co_await UnstageAfter(operation, core::UnstageRequest(id, path), why);
  }
  const core::Volume* volume = ledger_.Find(id);
  if (rest.ok() && (volume == nullptr || LevelOf(*volume) < core::Level::kStaged)) {
    rest = co_await DetachHere(operation, id);
  }
  if (rest.ok()) co_return answer;
  co_return core::Refusal(
      rest.code, "csi-shim: unpublished, but then the shim's own " + history_.Of(id).last_error);
}

async::Task<Answer> NodeCalls::UnstageAfter(core::Operation& operation, Request unstage,
                                            core::Reason why) {
  const std::string& id = unstage.volume_id;
  const std::string& staging_path = unstage.staging_path;
  const std::shared_ptr<const core::MountTable> table = co_await host_.Mounts();
  if (const auto publish = stages_.FindPublish(table.get(), id, staging_path)) {
    stages_.OweUnstage(id, staging_path);
    tracer_.Kept(id, core::Reason("unstage", "not unstaged while it is published at " + *publish));
    co_return Answer();
  }
  const Answer answer = co_await caller_.Send(operation, unstage, why);
  if (answer.ok()) (co_await host_.RemoveFolder(staging_path)).IgnoreError();
  co_return answer;
}

async::Task<std::vector<std::string>> NodeCalls::StagingPathsOf(const Request& unpublish) {
  using Paths = std::vector<std::string>;
  const core::Ledger& ledger = ledger_;
  const std::string& id = unpublish.volume_id;
  const std::string& target = unpublish.target_path;
  const core::Step* publish = ledger.Find(id, core::Level::kPublished, target);
  if (publish != nullptr && !publish->staging_path.empty()) co_return Paths{publish->staging_path};
  const std::vector<core::Step> stages = ledger.Steps(id, core::Level::kStaged);
  for (const core::Step& stage : stages) {
    if (VolumeAt(stage.place) == VolumeAt(target)) co_return Paths{stage.place};
  }
  const std::optional<std::string> unrecorded = co_await UnrecordedStage(unpublish);
  Paths paths;
  // A ledger that has lost its last writes may know only the stage of an earlier record.
  if (stages.size() == 1) paths.push_back(stages.front().place);
  if (unrecorded) paths.push_back(*unrecorded);
  co_return paths;
}

// The ledger may have started late. Swarm's staging path follows from its target path.
async::Task<std::optional<std::string>> NodeCalls::UnrecordedStage(const Request& unpublish) {
  const std::string& target = unpublish.target_path;
  constexpr std::string_view kPublished = "/published/";
  const size_t at = target.rfind(kPublished);
  const absl::StatusOr<core::PluginFacts> facts = co_await plugin_.Facts();
  if (at == std::string::npos || (facts.ok() && !facts->stages)) co_return std::nullopt;
  const std::string path = target.substr(0, at) + "/staged/" + VolumeAt(target);
  const core::Volume* volume = ledger_.Find(unpublish.volume_id);
  if (volume == nullptr || !volume->unstaged) co_return path;
  const std::shared_ptr<const core::MountTable> table = co_await host_.Mounts();
  if (table != nullptr && core::IsMounted(*table, path)) co_return path;
  co_return std::nullopt;
}

}  // namespace shim::swarm
