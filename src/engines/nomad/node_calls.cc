#include "engines/nomad/node_calls.h"

#include "core/rules/stage.h"
#include "engines/nomad/names.h"

namespace shim::nomad {
namespace {

using core::State;

constexpr char kStagingFolder[] = "/staging/";
constexpr char kApartMark[] = ".csi-shim-";
constexpr absl::Duration kShortestIdleTime = absl::Seconds(1);

// It keeps the last components, by which the mount table ties a publish to its stage.
std::string PathApart(const std::string& path, const std::string& volume_id) {
  const size_t folder = path.find(kStagingFolder);
  if (folder == std::string::npos) return path + kApartMark + Key(volume_id);
  const size_t rest = folder + std::string_view(kStagingFolder).size();
  return path.substr(0, rest) + kApartMark + Key(volume_id) + "/" + path.substr(rest);
}

bool IsApart(const std::string& path) { return path.find(kApartMark) != std::string::npos; }

}  // namespace

NodeCalls::NodeCalls(core::Steward& steward) : steward_(steward) {
  steward.world.executor.Spawn(Resume());
}

async::Task<> NodeCalls::Resume() {
  co_await steward_.ledger.opened();
  std::set<std::string> staged;
  for (const auto& [id, volume] : steward_.ledger.volumes()) {
    for (const core::Step& step : volume.steps) {
      if (step.state != State::kStaged) continue;
      staged_at_.emplace(step.place, id);
      if (IsApart(step.place)) apart_.insert(id);
      staged.insert(id);
    }
  }
  for (const std::string& id : staged) Consider(id);
}

async::Task<std::optional<core::Answer>> NodeCalls::Prepare(core::Operation& operation,
                                                            core::Request& request) {
  const std::string& id = request.volume_id;
  Consider(id);
  if (request.method == core::Method::kUnpublish) co_await OweSharedStage(request);
  if (request.staging_path.empty()) co_return std::nullopt;
  const core::Step* known = steward_.ledger.Find(id, State::kStaged, request.staging_path);
  if (known != nullptr && !known->uncertain) co_return std::nullopt;

  const std::shared_ptr<const core::MountTable> table = co_await steward_.world.host.Mounts();
  const std::string path = PathFor(id, request.staging_path, table.get());
  operation.staging_path = request.staging_path = path;
  const bool stages = request.method == core::Method::kStage;
  if (!stages && (request.method != core::Method::kPublish || !LacksStage(id, path, table.get()))) {
    co_return std::nullopt;
  }
  staged_at_[path] = id;
  if (IsApart(path)) {
    if (apart_.insert(id).second) {
      steward_.world.trace.Write({.event = "notice",
                                  .volume_id = id,
                                  .path = path,
                                  .reason = "staged apart, as Nomad gave another volume its path",
                                  .cause = "staged-apart"});
    }
    // If this fails, the plugin makes the folder or says that it is missing.
    (co_await steward_.world.host.MakeFolder(path)).IgnoreError();
  }
  if (stages) co_return std::nullopt;

  core::Request stage = request;
  stage.method = core::Method::kStage;
  stage.target_path.clear();
  const core::Why why("restage", "Nomad publishes it, and it is not staged");
  const core::Answer staged = co_await steward_.Send(operation, stage, why);
  if (staged.ok()) co_return std::nullopt;
  co_return core::Refusal(staged.code, staged.message);
}

// Nomad skips the stage if anything is mounted at its path, and one allocation's unstage can come
// between another's stage and publish.
bool NodeCalls::LacksStage(const std::string& volume_id, const std::string& path,
                           const core::MountTable* table) const {
  const core::Step* known = steward_.ledger.Find(volume_id, State::kStaged, path);
  if (known != nullptr && !known->uncertain) return false;
  if (table != nullptr) return !core::IsMounted(*table, path);
  const core::Volume* volume = steward_.ledger.Find(volume_id);
  return IsApart(path) || (volume != nullptr && volume->unstaged);
}

// Nomad sends no unstage while the other volume is in use, and goes straight on to the detach.
async::Task<> NodeCalls::OweSharedStage(const core::Request& unpublish) {
  const std::string& id = unpublish.volume_id;
  const core::Step* publish = steward_.ledger.Find(id, State::kPublished, unpublish.target_path);
  if (publish == nullptr ||
      steward_.ledger.Find(id, State::kStaged, publish->staging_path) == nullptr) {
    co_return;
  }
  const std::string path = publish->staging_path;
  bool shared = IsApart(path);
  for (const std::string& other : apart_) {
    shared |= steward_.ledger.Find(other, State::kStaged, PathApart(path, other)) != nullptr;
  }
  if (!shared || steward_.policy.repairs.unstage != core::Mode::kOn) co_return;
  const std::shared_ptr<const core::MountTable> table = co_await steward_.world.host.Mounts();
  if (table) core::OweUnstage(steward_, id, path);
}

bool NodeCalls::IsAnothers(const std::string& path, const std::string& volume_id) const {
  const auto last = staged_at_.find(path);
  if (last == staged_at_.end() || last->second == volume_id) return false;
  return steward_.ledger.Find(last->second, State::kStaged, path) != nullptr ||
         !steward_.lines.In(core::VolumeLine(last->second)).empty();
}

std::string NodeCalls::PathFor(const std::string& volume_id, const std::string& path,
                               const core::MountTable* table) const {
  if (steward_.ledger.Find(volume_id, State::kStaged, path) != nullptr) return path;
  std::string apart = PathApart(path, volume_id);
  // The mount table tells if the ledger was lost.
  const bool moved = steward_.ledger.Find(volume_id, State::kStaged, apart) != nullptr ||
                     (table != nullptr && core::IsMounted(*table, apart));
  return moved || IsAnothers(path, volume_id) ? apart : path;
}

// An uncertain publish may turn out to be none.
bool NodeCalls::IsIdle(const std::string& volume_id) const {
  bool staged = false;
  for (const core::Step& stage : steward_.ledger.Steps(volume_id, State::kStaged)) {
    bool published = false;
    for (const core::Step& publish : steward_.ledger.Steps(volume_id, State::kPublished)) {
      published |= !publish.uncertain && publish.staging_path == stage.place;
    }
    staged |= stage.debt == core::Debt::kNone && !published;
  }
  return staged;
}

void NodeCalls::Consider(const std::string& volume_id) {
  if (steward_.policy.repairs.unstage != core::Mode::kOff && tended_.insert(volume_id).second) {
    steward_.world.executor.Spawn(Tend(volume_id));
  }
}

async::Task<> NodeCalls::Tend(std::string volume_id) {
  const absl::Duration idle_time = std::max(steward_.policy.abandon_time, kShortestIdleTime);
  bool again = true;
  while (again) {
    co_await async::Sleep(idle_time);
    bool quiet = steward_.lines.In(core::VolumeLine(volume_id)).empty();
    for (const auto& [place, ended] : steward_.RecentIn(core::VolumeLine(volume_id)).last_call) {
      quiet = quiet && steward_.Now() - ended >= idle_time;
    }
    if (!quiet || !steward_.ledger.IsKept() || steward_.finishing) continue;
    again = IsIdle(volume_id);
    if (again) again = co_await UnstageIdle(volume_id);
  }
  tended_.erase(volume_id);
  if (steward_.ledger.Steps(volume_id, State::kStaged).empty()) apart_.erase(volume_id);
  std::erase_if(staged_at_, [&](const auto& entry) {
    return entry.second == volume_id &&
           steward_.ledger.Find(volume_id, State::kStaged, entry.first) == nullptr;
  });
}

// Whether to look again. Should a publish come after all, it gets a new stage.
async::Task<bool> NodeCalls::UnstageIdle(const std::string& volume_id) {
  core::Operation operation(steward_, core::UnstageRequest(volume_id, ""), core::Origin::kShim);
  co_await operation.Wait();
  const core::Why why("idle-stage", "Nomad left it staged, and nothing is published");
  const std::shared_ptr<const core::MountTable> table = co_await steward_.world.host.Mounts();
  if (!table) {
    steward_.Keep(volume_id, core::Why(why.cause,
                                       "Nomad left it staged, but the plugin's mount table cannot "
                                       "be seen, so it may be in use"));
    co_return false;
  }
  const std::vector<core::Step> stages = steward_.ledger.Steps(volume_id, State::kStaged);
  for (const core::Step& stage : stages) {
    if (stage.debt == core::Debt::kNone &&
        !core::FindPublish(steward_.ledger, table.get(), volume_id, stage.place) &&
        steward_.May(steward_.policy.repairs.unstage, volume_id, why)) {
      co_await steward_.Send(operation, core::UnstageRequest(volume_id, stage.place), why);
    }
  }
  co_return true;
}

}  // namespace shim::nomad
