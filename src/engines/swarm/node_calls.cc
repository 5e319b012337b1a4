#include "engines/swarm/node_calls.h"

#include "core/rules/stage.h"
#include "engines/swarm/guard.h"

namespace shim::swarm {
namespace {

using core::Answer;
using core::Request;

std::string OwnAttachNote(const std::string& csi_id) { return "swarm/own-attach/" + csi_id; }
// From before that attach is sent until its outcome is known.
std::string UnsettledNote(const std::string& csi_id) { return "swarm/own-attach-lost/" + csi_id; }

}  // namespace

async::Task<Answer> NodeCalls::Stage(core::Operation& operation, Request request) {
  // CSI leaves this to the engine. If it fails, the plugin may still manage, or will say why not.
  if (!request.staging_path.empty()) {
    (co_await steward_.world.host.MakeFolder(request.staging_path)).IgnoreError();
  }
  co_return co_await Take(operation, std::move(request));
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
  if (request.method == core::Method::kStage) co_return co_await steward_.Send(operation, request);
  co_return co_await core::Publish(steward_, operation, request);
}

async::Task<bool> NodeCalls::AttachHere(core::Operation& operation, const Request& request) {
  // Without the API nothing makes Swarm connect again, and the shim is no stand-in for its leader.
  if (api_ == nullptr) co_return false;
  const absl::StatusOr<core::PluginFacts> facts = co_await steward_.world.plugin.Facts();
  if (!facts.ok() || !facts->attaches) co_return false;
  const absl::StatusOr<std::string> here = co_await steward_.world.plugin.NodeId();
  const core::Why why("skipped-attach",
                      "attaching to this node, because Swarm gave no publish context and the "
                      "plugin failed without");
  if (!here.ok() || !steward_.May(steward_.policy.repairs.attach, request.volume_id, why)) {
    co_return false;
  }
  const Request attach = {.method = core::Method::kAttach,
                          .volume_id = request.volume_id,
                          .node_id = *here,
                          .access = request.access,
                          .wire = request.wire};
  steward_.ledger.Note(OwnAttachNote(attach.volume_id), *here);
  steward_.ledger.Note(UnsettledNote(attach.volume_id), "");
  const Answer answer = co_await SendAside(operation, attach, why);
  if (core::IsUncertain(answer.code)) {
    lost_at_[attach.volume_id] = steward_.Now();
  } else {
    Settle(attach.volume_id);
  }
  if (answer.ok()) contexts_[request.volume_id] = answer.publish_context;
  co_return answer.ok();
}

// Swarm may skip the detach too, before any leader's shim has seen the volume on this node.
async::Task<Answer> NodeCalls::DetachHere(core::Operation& operation, const std::string& csi_id) {
  const auto note = steward_.ledger.notes().find(OwnAttachNote(csi_id));
  if (note == steward_.ledger.notes().end()) co_return Answer();
  const core::Why why("skipped-attach", "undoing the attach that this node made for itself");
  const Request detach = core::DetachRequest(csi_id, note->second);
  if (MayStillLand(csi_id)) {
    const Answer refusal =
        core::Refusal(core::Code::kUnavailable, "not sent while a lost attach may still land");
    steward_.NoteError(detach, refusal);
    steward_.Keep(csi_id, core::Why("settle", "this node's own detach is " + refusal.message));
    co_return refusal;
  }
  Settle(csi_id);
  const Answer answer = co_await SendAside(operation, detach, why);
  // A plugin that will not do it here leaves it to the leader.
  if (core::IsUncertain(answer.code)) co_return answer;
  steward_.ledger.Note(OwnAttachNote(csi_id), std::nullopt);
  co_return Answer();
}

bool NodeCalls::MayStillLand(const std::string& csi_id) const {
  if (!steward_.ledger.notes().contains(UnsettledNote(csi_id))) return false;
  const auto lost = lost_at_.find(csi_id);
  const absl::Time since = lost == lost_at_.end() ? steward_.started : lost->second;
  return steward_.Now() < since + steward_.policy.settle_time;
}

void NodeCalls::Settle(const std::string& csi_id) {
  steward_.ledger.Note(UnsettledNote(csi_id), std::nullopt);
  lost_at_.erase(csi_id);
}

// Leaves no step behind: this node would never hear of the leader's detach.
async::Task<Answer> NodeCalls::SendAside(core::Operation& operation, Request request,
                                         core::Why why) {
  core::Ledger& ledger = steward_.ledger;
  const bool known =
      ledger.Find(request.volume_id, core::State::kAttached, request.node_id) != nullptr;
  const Answer answer = co_await steward_.Send(operation, request, std::move(why));
  if (!known) ledger.Drop(request.volume_id, core::State::kAttached, request.node_id);
  co_return answer;
}

// Swarm detaches as soon as this is answered, and sends no unstage in between.
async::Task<Answer> NodeCalls::Unpublish(core::Operation& operation, Request request) {
  const std::string& id = request.volume_id;
  const std::vector<std::string> staging_paths = co_await StagingPathsOf(request);
  const Answer answer = co_await steward_.Send(operation, request);
  if (!answer.ok()) co_return answer;
  if (const std::optional<Answer> refusal = co_await GuardAgain(steward_, api_, request)) {
    co_return *refusal;
  }
  contexts_.erase(id);
  Answer rest;
  for (const std::string& path : staging_paths) {
    if (rest.ok()) rest = co_await UnstageAfter(operation, id, path);
  }
  const core::Volume* volume = steward_.ledger.Find(id);
  if (rest.ok() && (volume == nullptr || StateOf(*volume) < core::State::kStaged)) {
    rest = co_await DetachHere(operation, id);
  }
  if (rest.ok()) co_return answer;
  co_return core::Refusal(rest.code, "csi-shim: unpublished, but then the shim's own " +
                                         steward_.RecentIn(operation.line()).last_error);
}

async::Task<Answer> NodeCalls::UnstageAfter(core::Operation& operation, const std::string& id,
                                            const std::string& staging_path) {
  const core::Why why("unstage", "Swarm sends no unstage after the last unpublish");
  if (staging_path.empty() || !steward_.May(steward_.policy.repairs.unstage, id, why)) {
    co_await core::PayUnstages(steward_, operation, id, core::Patience::kUsual);
    co_return Answer();
  }
  const std::shared_ptr<const core::MountTable> table = co_await steward_.world.host.Mounts();
  if (const auto publish = core::FindPublish(steward_.ledger, table.get(), id, staging_path)) {
    core::OweUnstage(steward_, id, staging_path);
    steward_.Keep(id, core::Why("unstage", "not unstaged while it is published at " + *publish));
    co_return Answer();
  }
  const Answer answer =
      co_await steward_.Send(operation, core::UnstageRequest(id, staging_path), why);
  if (answer.ok()) (co_await steward_.world.host.RemoveFolder(staging_path)).IgnoreError();
  co_return answer;
}

// An empty one if there is nothing to unstage.
async::Task<std::vector<std::string>> NodeCalls::StagingPathsOf(const Request& unpublish) {
  using Paths = std::vector<std::string>;
  const core::Ledger& ledger = steward_.ledger;
  const std::string& id = unpublish.volume_id;
  const std::string& target = unpublish.target_path;
  const core::Step* publish = ledger.Find(id, core::State::kPublished, target);
  if (publish != nullptr && !publish->staging_path.empty()) co_return Paths{publish->staging_path};
  const std::vector<core::Step> stages = ledger.Steps(id, core::State::kStaged);
  for (const core::Step& stage : stages) {
    if (VolumeAt(stage.place) == VolumeAt(target)) co_return Paths{stage.place};
  }
  const std::string unrecorded = co_await UnrecordedStage(unpublish);
  // A ledger that has lost its last writes may know only the stage of an earlier record.
  if (stages.size() == 1) co_return Paths{stages.front().place, unrecorded};
  co_return Paths{unrecorded};
}

// The ledger may have started late. Swarm's staging path follows from its target path.
async::Task<std::string> NodeCalls::UnrecordedStage(const Request& unpublish) {
  const std::string& target = unpublish.target_path;
  constexpr std::string_view kPublished = "/published/";
  const size_t at = target.rfind(kPublished);
  const absl::StatusOr<core::PluginFacts> facts = co_await steward_.world.plugin.Facts();
  if (at == std::string::npos || (facts.ok() && !facts->stages)) co_return "";
  const std::string path =
      target.substr(0, at) + "/staged/" + target.substr(at + kPublished.size());
  const core::Volume* volume = steward_.ledger.Find(unpublish.volume_id);
  if (volume == nullptr || !volume->unstaged) co_return path;
  const std::shared_ptr<const core::MountTable> table = co_await steward_.world.host.Mounts();
  co_return table&& IsMounted(*table, path) ? path : "";
}

}  // namespace shim::swarm
