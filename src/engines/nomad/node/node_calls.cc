#include "engines/nomad/node/node_calls.h"

#include "core/rules/stage.h"
#include "engines/nomad/state/names.h"
#include "engines/nomad/state/retry.h"

namespace shim::nomad {
namespace {

using core::Level;

constexpr char kApartMark[] = ".csi-shim-";
constexpr absl::Duration kShortestIdleTime = absl::Seconds(1);

// It keeps the last components, by which the mount table ties a publish to its stage.
std::string PathApart(const std::string& path, const std::string& base,
                      const std::string& volume_id) {
  const size_t rest = base.size() + kLayout.stagings.size() + 2;
  return path.substr(0, rest) + kApartMark + Key(volume_id) + "/" + path.substr(rest);
}

// The first is for a new stage, and lies below every base folder that the path can have. Earlier
// versions chose the last.
std::vector<std::string> PathsApart(const std::string& path, const std::string& volume_id) {
  std::vector<std::string> paths;
  for (const std::string& base : kLayout.BasesOf(path))
    paths.push_back(PathApart(path, base, volume_id));
  if (paths.empty()) paths.push_back(path + kApartMark + Key(volume_id));
  return paths;
}

bool IsApart(const std::string& path) { return path.find(kApartMark) != std::string::npos; }

}  // namespace

NodeCalls::NodeCalls(const core::Services& core) : core_(core) { core_.executor.Spawn(Resume()); }

async::Task<> NodeCalls::Resume() {
  co_await core_.ledger.opened();
  std::set<std::string> staged;
  for (const auto& [id, volume] : core_.ledger.volumes()) {
    for (const core::Step& step : volume.steps) {
      if (step.level != Level::kStaged) continue;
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
  const core::Step* known = core_.ledger.Find(id, Level::kStaged, request.staging_path);
  if (known != nullptr && !known->uncertain()) co_return std::nullopt;

  const std::shared_ptr<const core::MountTable> table = co_await core_.host.Mounts();
  const std::string path = PathFor(id, request.staging_path, table.get());
  operation.staging_path = request.staging_path = path;
  const bool stages = request.method == core::Method::kStage;
  if (!stages && (request.method != core::Method::kPublish || !LacksStage(id, path, table.get()))) {
    co_return std::nullopt;
  }
  staged_at_[path] = id;
  if (IsApart(path)) {
    if (apart_.insert(id).second) {
      core_.tracer.Write({.event = "notice",
                          .volume_id = id,
                          .path = path,
                          .reason = "staged apart, as Nomad gave another volume its path",
                          .cause = "staged-apart"});
    }
    // If this fails, the plugin makes the folder or says that it is missing.
    (co_await core_.host.MakeFolder(path)).IgnoreError();
  }
  if (stages) co_return std::nullopt;

  core::Request stage = request;
  stage.method = core::Method::kStage;
  stage.target_path.clear();
  const core::Reason why("restage", "Nomad publishes it, and it is not staged");
  core::Answer staged = co_await core_.caller.Send(operation, stage, why);
  staged = co_await RetryMount(core_, operation, stage, staged);
  if (staged.ok()) co_return std::nullopt;
  co_return core::Refusal(staged.code, staged.message);
}

// Nomad skips the stage if anything is mounted at its path, and one allocation's unstage can come
// between another's stage and publish.
bool NodeCalls::LacksStage(const std::string& volume_id, const std::string& path,
                           const core::MountTable* table) const {
  const core::Step* known = core_.ledger.Find(volume_id, Level::kStaged, path);
  if (known != nullptr && !known->uncertain()) return false;
  if (table != nullptr) return !core::IsMounted(*table, path);
  const core::Volume* volume = core_.ledger.Find(volume_id);
  return IsApart(path) || (volume != nullptr && volume->unstaged);
}

// Nomad sends no unstage while the other volume is in use, and goes straight on to the detach.
async::Task<> NodeCalls::OweSharedStage(const core::Request& unpublish) {
  const std::string& id = unpublish.volume_id;
  const core::Step* publish = core_.ledger.Find(id, Level::kPublished, unpublish.target_path);
  if (publish == nullptr ||
      core_.ledger.Find(id, Level::kStaged, publish->staging_path) == nullptr) {
    co_return;
  }
  const std::string path = publish->staging_path;
  bool shared = IsApart(path);
  for (const std::string& other : apart_) {
    for (const std::string& apart : PathsApart(path, other))
      shared |= core_.ledger.Find(other, Level::kStaged, apart) != nullptr;
  }
  if (!shared || core_.policy.repairs.unstage != core::Mode::kOn) co_return;
  const std::shared_ptr<const core::MountTable> table = co_await core_.host.Mounts();
  if (table) core_.stages.OweUnstage(id, path);
}

bool NodeCalls::IsAnothers(const std::string& path, const std::string& volume_id) const {
  const auto last = staged_at_.find(path);
  if (last == staged_at_.end() || last->second == volume_id) return false;
  return core_.ledger.Find(last->second, Level::kStaged, path) != nullptr ||
         !core_.operations.IsIdle(last->second);
}

std::string NodeCalls::PathFor(const std::string& volume_id, const std::string& path,
                               const core::MountTable* table) const {
  if (core_.ledger.Find(volume_id, Level::kStaged, path) != nullptr) return path;
  const std::vector<std::string> paths = PathsApart(path, volume_id);
  for (const std::string& apart : paths) {
    // The mount table tells if the ledger was lost.
    if (core_.ledger.Find(volume_id, Level::kStaged, apart) != nullptr ||
        (table != nullptr && core::IsMounted(*table, apart)))
      return apart;
  }
  return IsAnothers(path, volume_id) ? paths.front() : path;
}

// An uncertain publish may turn out to be none.
bool NodeCalls::IsIdle(const std::string& volume_id) const {
  bool staged = false;
  for (const core::Step& stage : core_.ledger.Steps(volume_id, Level::kStaged)) {
    bool published = false;
    for (const core::Step& publish : core_.ledger.Steps(volume_id, Level::kPublished)) {
      published |= !publish.uncertain() && publish.staging_path == stage.place;
    }
    staged |= !stage.needs_cleanup() && !published;
  }
  return staged;
}

void NodeCalls::Consider(const std::string& volume_id) {
  if (core_.policy.repairs.unstage != core::Mode::kOff && watched_.insert(volume_id).second) {
    core_.executor.Spawn(WatchIdle(volume_id));
  }
}

async::Task<> NodeCalls::WatchIdle(std::string volume_id) {
  const absl::Duration idle_time = std::max(core_.policy.abandon_time, kShortestIdleTime);
  bool again = true;
  while (again) {
    co_await async::Sleep(idle_time);
    bool quiet = core_.operations.IsIdle(volume_id);
    for (const auto& [place, ended] : core_.history.Of(volume_id).last_call) {
      quiet = quiet && core_.executor.Now() - ended >= idle_time;
    }
    if (!quiet || !core_.ledger.IsKept() || core_.operations.stopping) continue;
    again = IsIdle(volume_id);
    if (again) again = co_await UnstageIdle(volume_id);
  }
  watched_.erase(volume_id);
  if (core_.ledger.Steps(volume_id, Level::kStaged).empty()) apart_.erase(volume_id);
  std::erase_if(staged_at_, [&](const auto& entry) {
    return entry.second == volume_id &&
           core_.ledger.Find(volume_id, Level::kStaged, entry.first) == nullptr;
  });
}

// Whether to look again. Should a publish come after all, it gets a new stage.
async::Task<bool> NodeCalls::UnstageIdle(const std::string& volume_id) {
  core::Operation operation(core_.operations, core::UnstageRequest(volume_id, ""),
                            core::Origin::kShim);
  co_await operation.Wait();
  const core::Reason why("idle-stage", "Nomad left it staged, and nothing is published");
  const std::shared_ptr<const core::MountTable> table = co_await core_.host.Mounts();
  if (!table) {
    core_.tracer.Kept(volume_id,
                      core::Reason(why.cause,
                                   "Nomad left it staged, but the plugin's mount table cannot "
                                   "be seen, so it may be in use"));
    co_return false;
  }
  const std::vector<core::Step> stages = core_.ledger.Steps(volume_id, Level::kStaged);
  for (const core::Step& stage : stages) {
    if (!stage.needs_cleanup() && !core_.stages.FindPublish(table.get(), volume_id, stage.place) &&
        core_.tracer.Permits(core_.policy.repairs.unstage, volume_id, why)) {
      co_await core_.caller.Send(operation, core::UnstageRequest(volume_id, stage.place), why);
    }
  }
  co_return true;
}

}  // namespace shim::nomad
