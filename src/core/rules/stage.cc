#include "core/rules/stage.h"

#include "lib/base/text.h"

namespace shim::core {
namespace {

// Longer than the longest pause between an engine's retries.
constexpr absl::Duration kGraceAfterAbandoning = absl::Minutes(12);

std::set<std::string> OtherVolumesPaths(const Ledger& ledger, const std::string& volume_id,
                                        const std::string& staging_path) {
  std::set<std::string> paths;
  for (const auto& [id, volume] : ledger.volumes()) {
    for (const Step& step : volume.steps) {
      if (step.level == Level::kAttached) continue;
      const bool ours =
          id == volume_id && step.level == Level::kPublished && IsFrom(step, staging_path);
      if (!ours && step.place != staging_path) paths.insert(step.place);
    }
  }
  return paths;
}

// Whether nothing is mounted there, and the publish counts only because its outcome was lost.
bool IsYetToLand(const Ledger& ledger, const MountTable* table, const std::string& volume_id,
                 const std::string& target_path) {
  const Step* step = ledger.Find(volume_id, Level::kPublished, target_path);
  return step != nullptr && step->uncertain() && table != nullptr &&
         !IsMounted(*table, target_path);
}

Reason ReasonToUnstage(const Step& stage) {
  if (stage.undone()) return {"settle", "a stage that was lost has landed after its unstage"};
  if (stage.unacknowledged())
    return {"abandoned-stage", "the engine gave up on this stage, and nothing is published"};
  return {"owed-unstage", "an unstage was put off or cut short, and nothing is published now"};
}

}  // namespace

async::Task<Answer> StageRule::Unstage(Operation& operation, Request request) {
  const std::shared_ptr<const MountTable> table = co_await host_.Mounts();
  const std::optional<std::string> publish =
      FindPublish(table.get(), request.volume_id, request.staging_path);
  if (!publish || request.staging_path.empty()) co_return co_await caller_.Send(operation, request);

  operation.started = operation.started.value_or(operation.since);
  OweUnstage(request.volume_id, request.staging_path);
  co_await ledger_.Commit(/*sync=*/true);
  // After OK the engine detaches, unless it knows of another user. It knows none for this publish.
  if (IsYetToLand(ledger_, table.get(), request.volume_id, *publish)) {
    co_return tracer_.Refused(
        request, Code::kUnavailable,
        Reason("unstage-put-off", "a publish that was lost may still land at " + *publish));
  }
  co_return tracer_.Answered(
      request, Answer(),
      Reason("unstage-put-off",
             "it is still published at " + *publish + "; the unstage follows the last unpublish"));
}

async::Task<Answer> StageRule::Publish(Operation& operation, Request request) {
  const Step* stage = ledger_.Find(request.volume_id, Level::kStaged, request.staging_path);
  if (stage != nullptr && stage->unacknowledged()) {
    ledger_.Edit(request.volume_id)
        .Find(Level::kStaged, request.staging_path)
        ->Apply(StepEvent::kAcknowledged);
  }
  return caller_.Send(operation, std::move(request));
}

async::Task<Answer> StageRule::Unpublish(Operation& operation, Request request) {
  const Answer answer = co_await caller_.Send(operation, request);
  // Before the answer, since the engine's next call may be the detach.
  if (answer.ok()) co_await SendOwedUnstages(operation, request.volume_id, Grace::kUsual);
  co_return answer;
}

// It is written first: after a crash, a stage that the engine relies on must not look abandoned.
async::Task<> StageRule::Acknowledge(const Operation& operation) {
  const std::string& id = operation.request.volume_id;
  const Step* known = ledger_.Find(id, Level::kStaged, operation.staging_path);
  if (known == nullptr) co_return;
  const Step before = *known;
  ledger_.Edit(id).Find(Level::kStaged, before.place)->Apply(StepEvent::kAcknowledged);
  co_await ledger_.Commit(/*sync=*/false);
  if (!operation.callers.empty()) co_return;
  ledger_.Put(id, before);
  on_owed(id);
}

void StageRule::OweUnstage(const std::string& volume_id, const std::string& staging_path) {
  const Step* known = ledger_.Find(volume_id, Level::kStaged, staging_path);
  Step stage = {.level = Level::kStaged, .place = staging_path, .since = ledger_.Now()};
  if (known != nullptr) stage = *known;
  stage.Apply(StepEvent::kUndoOwed);
  ledger_.Put(volume_id, std::move(stage));
  on_owed(volume_id);
}

async::Task<> StageRule::AbandonIdleStages(std::string volume_id) {
  if (policy_.repairs.unstage != Mode::kOn) co_return;
  const std::shared_ptr<const MountTable> table = co_await host_.Mounts();
  for (Step& stage : ledger_.Steps(volume_id, Level::kStaged)) {
    if (!table || stage.needs_cleanup()) continue;
    const std::optional<std::string> publish = FindPublish(table.get(), volume_id, stage.place);
    if (publish && !IsYetToLand(ledger_, table.get(), volume_id, *publish)) continue;
    stage.Apply(StepEvent::kAbandoned);
    ledger_.Put(volume_id, std::move(stage));
    on_owed(volume_id);
  }
}

bool StageRule::IsDue(const std::string& volume_id, const Step& stage, Grace grace) const {
  const Volume* volume = ledger_.Find(volume_id);
  return volume != nullptr && IsUnstageOwed(*volume, stage) &&
         (!stage.unacknowledged() || grace == Grace::kNone ||
          ledger_.Now() >= AbandonedAt(volume_id));
}

bool StageRule::HasDueUnstage(const std::string& volume_id, Grace grace) const {
  const Volume* volume = ledger_.Find(volume_id);
  return volume != nullptr && std::ranges::any_of(volume->steps, [&](const Step& step) {
           return IsDue(volume_id, step, grace);
         });
}

async::Task<> StageRule::SendOwedUnstages(Operation& operation, std::string volume_id,
                                          Grace grace) {
  if (!HasDueUnstage(volume_id, grace)) co_return;
  const absl::Time asked = ledger_.Now();
  const std::shared_ptr<const MountTable> table = co_await host_.Mounts();
  const std::vector<Step> stages = ledger_.Steps(volume_id, Level::kStaged);
  for (const Step& stage : stages) {
    if (!IsDue(volume_id, stage, grace)) continue;
    if (stage.undone() && table && !IsMounted(*table, stage.place)) {
      if (asked >= stage.may_land_until) ledger_.Drop(volume_id, Level::kStaged, stage.place);
      continue;
    }
    const Reason why = ReasonToUnstage(stage);
    const bool unasked = stage.unacknowledged();
    if (unasked && !table) {
      tracer_.Kept(volume_id, Reason(why.cause,
                                     "the engine gave up on a stage, but the plugin's mount table "
                                     "cannot be seen, so it may be in use"));
    } else if (const auto publish = FindPublish(table.get(), volume_id, stage.place)) {
      tracer_.Kept(volume_id,
                   Reason(why.cause, "not unstaged while it is published at " + *publish));
    } else if (!unasked || tracer_.Permits(policy_.repairs.unstage, volume_id, why)) {
      const Request unstage = UnstageRequest(volume_id, stage.place);
      const absl::Status unused = co_await engine_->CheckUnstage(unstage);
      if (!unused.ok()) {
        tracer_.Kept(volume_id, Reason("guard", "not unstaged: " + base::Why(unused)));
        continue;
      }
      // Should the engine come back after all, a slow stage must not be undone for ever.
      if (unasked) history_.Edit(unstage).stage_grace = kGraceAfterAbandoning;
      co_await caller_.Send(operation, unstage, why);
    }
  }
}

absl::Time StageRule::AbandonedAt(const std::string& volume_id) const {
  const CallHistory::Entry& recent = history_.Of(volume_id);
  absl::Time last = started_;
  for (const auto& [place, time] : recent.last_call) last = std::max(last, time);
  return last + std::max(policy_.abandon_time, recent.stage_grace);
}

std::optional<std::string> StageRule::FindPublish(const MountTable* table,
                                                  const std::string& volume_id,
                                                  const std::string& staging_path) {
  for (const Step& step : ledger_.Steps(volume_id, Level::kPublished)) {
    if (!IsFrom(step, staging_path)) continue;
    const bool settled = table != nullptr && ledger_.Now() >= step.may_land_until;
    if (!step.uncertain() || !settled || IsMounted(*table, step.place)) return step.place;
    ledger_.Drop(volume_id, Level::kPublished, step.place);
  }
  // The first check spares the usual case a walk through the whole ledger.
  const std::vector<PathLayout>& layouts = engine_->traits().layouts;
  if (table == nullptr || PublishesOf(*table, layouts, staging_path, {}).empty())
    return std::nullopt;
  const std::vector<std::string> mounts = PublishesOf(
      *table, layouts, staging_path, OtherVolumesPaths(ledger_, volume_id, staging_path));
  return mounts.empty() ? std::nullopt : std::optional(mounts.front());
}

}  // namespace shim::core
