#include "engines/swarm/calls/node_calls.h"

#include "core/ports/plugin.h"
#include "core/rules/stage.h"
#include "engines/swarm/calls/guard.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {

using core::Answer;
using core::Request;

async::Task<Answer> NodeCalls::Stage(core::Operation& operation, Request request) {
  if (const std::optional<Answer> refusal = co_await Screen(request)) co_return *refusal;
  // CSI leaves this to the engine. If it fails, the plugin may still manage, or will say why not.
  if (!request.staging_path.empty()) {
    (co_await core_.host.MakeFolder(request.staging_path)).IgnoreError();
  }
  co_return co_await core_.caller.Send(operation, std::move(request));
}

async::Task<Answer> NodeCalls::Publish(core::Operation& operation, Request request) {
  if (const std::optional<Answer> refusal = co_await Screen(request)) co_return *refusal;
  request.target_path = co_await links_.Make(request.volume_id, request.target_path);
  const Answer answer = co_await core_.stages.Publish(operation, request);
  if (!answer.ok() || (request.access != core::Access::kSingleNodeReader &&
                       request.access != core::Access::kMultiNodeReader)) {
    co_return answer;
  }
  // Containers get the host's copy of the mount, which a plugin's remount does not reach.
  const std::shared_ptr<const core::MountTable> table = co_await core_.host.Mounts();
  if (table && !core::IsMounted(*table, request.target_path)) co_return answer;
  const absl::Status made = co_await core_.host.MakeReadOnly(request.target_path);
  if (made.ok()) co_return answer;
  const Answer refusal = core_.tracer.Refused(
      request, core::Code::kAborted, {"read-only", "it would be writable: " + base::Why(made)});
  core_.history.Record(request, refusal);
  co_return refusal;
}

async::Task<std::optional<Answer>> NodeCalls::Screen(Request& request) {
  // Swarm's agent never hears that a record was removed, and goes on retrying its mount.
  if (kOldRecords.Has(core_.ledger, VolumeAt(core::PlaceOf(request)))) {
    co_return core_.tracer.Refused(request, core::Code::kFailedPrecondition,
                                   {"failover", "not mounted, as it was taken from this node"});
  }
  std::optional<core::Reason> why = co_await CheckTopology(request);
  if (!why && propagation_ != nullptr) why = co_await propagation_->FindObstacle();
  if (!why) co_return co_await grants_.Admit(request);
  const Answer refusal = core_.tracer.Refused(request, core::Code::kFailedPrecondition, *why);
  core_.history.Record(request, refusal);
  co_return refusal;
}

// The leader checks this before it gives a grant, but not without the Docker API.
async::Task<std::optional<core::Reason>> NodeCalls::CheckTopology(const Request& request) {
  const core::Topology& topology = request.topology;
  if (topology.empty() || core_.policy.ignore_topology) co_return std::nullopt;
  const absl::StatusOr<core::Segments> here = co_await core_.plugin.NodeTopology();
  if (here.ok() && core::Allows(topology, *here)) co_return std::nullopt;
  const std::string node =
      here.ok() ? "this node in " + core::TopologyText({*here}) : base::Why(here.status());
  co_return core::Reason(
      "topology", "not mounted, as it lies in " + core::TopologyText(topology) + " and " + node);
}

// The link stays until all is done, so that a retry goes to the same path.
async::Task<Answer> NodeCalls::Unpublish(core::Operation& operation, Request request,
                                         core::Reason why) {
  const std::string link = request.target_path;
  request.target_path = co_await links_.Follow(request.volume_id, link);
  // An earlier unpublish at the link's own path may be in doubt, which would hold the unstage back.
  const core::Step* plain = core_.ledger.Find(request.volume_id, core::Level::kPublished, link);
  if (request.target_path != link && plain != nullptr && plain->uncertain() &&
      plain->may_land_until <= core_.ledger.Now()) {
    core_.ledger.Drop(request.volume_id, core::Level::kPublished, link);
  }
  const Answer answer = co_await Unmount(operation, request, std::move(why));
  if (answer.ok()) grants_.GiveBack(request.volume_id);
  if (answer.ok() && request.target_path != link) co_await links_.Remove(link);
  co_return answer;
}

// Swarm detaches as soon as this is answered, and sends no unstage in between.
async::Task<Answer> NodeCalls::Unmount(core::Operation& operation, Request request,
                                       core::Reason own_reason) {
  const std::string& id = request.volume_id;
  std::vector<std::string> staging_paths = co_await StagingPathsOf(request);
  const Answer answer = co_await core_.caller.Send(operation, request, std::move(own_reason));
  if (!answer.ok()) co_return answer;
  if (const std::optional<Answer> refusal = co_await guard_.AfterUnpublish(request)) {
    co_return *refusal;
  }
  Answer rest;
  const core::Reason why("unstage", "Swarm sends no unstage after the last unpublish");
  if (!staging_paths.empty() && !core_.tracer.Permits(core_.policy.repairs.unstage, id, why))
    staging_paths.clear();
  if (staging_paths.empty())
    co_await core_.stages.SendOwedUnstages(operation, id, core::Grace::kUsual);
  for (const std::string& path : staging_paths) {
    if (rest.ok()) rest = co_await UnstageAfter(operation, core::UnstageRequest(id, path), why);
  }
  if (rest.ok()) co_return answer;
  co_return core::Refusal(rest.code, "csi-shim: unpublished, but then the shim's own " +
                                         core_.history.Of(id).last_error);
}

async::Task<Answer> NodeCalls::UnstageAfter(core::Operation& operation, Request unstage,
                                            core::Reason why) {
  const std::string& id = unstage.volume_id;
  const std::string& staging_path = unstage.staging_path;
  const std::shared_ptr<const core::MountTable> table = co_await core_.host.Mounts();
  if (const auto publish = core_.stages.FindPublish(table.get(), id, staging_path)) {
    core_.stages.OweUnstage(id, staging_path);
    core_.tracer.Kept(id,
                      core::Reason("unstage", "not unstaged while it is published at " + *publish));
    co_return Answer();
  }
  const Answer answer = co_await core_.caller.Send(operation, unstage, why);
  if (answer.ok()) (co_await core_.host.RemoveFolder(staging_path)).IgnoreError();
  co_return answer;
}

async::Task<std::vector<std::string>> NodeCalls::StagingPathsOf(const Request& unpublish) {
  using Paths = std::vector<std::string>;
  const core::Ledger& ledger = core_.ledger;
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
  const absl::StatusOr<core::PluginFacts> facts = co_await core_.plugin.Facts();
  if (at == std::string::npos || (facts.ok() && !facts->stages)) co_return std::nullopt;
  const std::string path = target.substr(0, at) + "/staged/" + VolumeAt(target);
  const core::Volume* volume = core_.ledger.Find(unpublish.volume_id);
  if (volume == nullptr || !volume->unstaged) co_return path;
  const std::shared_ptr<const core::MountTable> table = co_await core_.host.Mounts();
  if (table != nullptr && core::IsMounted(*table, path)) co_return path;
  co_return std::nullopt;
}

}  // namespace shim::swarm
