#include "core/rules/stage.h"

#include <algorithm>

namespace shim::core {
namespace {

// Longer than the longest pause between an engine's retries.
constexpr absl::Duration kPatienceAfterMisjudging = absl::Minutes(12);

bool IsFrom(const Step& publish, const std::string& staging_path) {
  return publish.staging_path.empty() || publish.staging_path == staging_path;
}

std::set<std::string> OtherVolumesPaths(const Ledger& ledger, const std::string& volume_id,
                                        const std::string& staging_path) {
  std::set<std::string> paths;
  for (const auto& [id, volume] : ledger.volumes()) {
    for (const Step& step : volume.steps) {
      if (step.state == State::kAttached) continue;
      const bool ours =
          id == volume_id && step.state == State::kPublished && IsFrom(step, staging_path);
      if (!ours && step.place != staging_path) paths.insert(step.place);
    }
  }
  return paths;
}

bool IsDue(const Steward& steward, const std::string& volume_id, const Step& stage,
           Patience patience) {
  if (stage.debt == Debt::kNone) return false;
  for (const Step& publish : steward.ledger.Steps(volume_id, State::kPublished)) {
    if (!publish.uncertain && IsFrom(publish, stage.place)) return false;
  }
  return stage.debt == Debt::kAsked || patience == Patience::kNone ||
         steward.Now() >= AbandonedAt(steward, volume_id);
}

Why WhyUnstage(const Step& stage) {
  if (stage.undone) return {"settle", "a stage that was lost has landed after its unstage"};
  if (stage.debt == Debt::kAbandoned) {
    return {"abandoned-stage", "the engine gave up on this stage, and nothing is published"};
  }
  return {"owed-unstage", "an unstage was put off or cut short, and nothing is published now"};
}

}  // namespace

std::optional<std::string> FindPublish(Ledger& ledger, const MountTable* table,
                                       const std::string& volume_id,
                                       const std::string& staging_path) {
  for (const Step& step : ledger.Steps(volume_id, State::kPublished)) {
    if (!IsFrom(step, staging_path)) continue;
    const bool settled = table != nullptr && ledger.Now() >= step.may_land_until;
    if (!step.uncertain || !settled || IsMounted(*table, step.place)) return step.place;
    ledger.Drop(volume_id, State::kPublished, step.place);
  }
  // The first look spares the usual case a walk through the whole book.
  if (table == nullptr || PublishesOf(*table, staging_path, {}).empty()) return std::nullopt;
  const std::vector<std::string> mounts =
      PublishesOf(*table, staging_path, OtherVolumesPaths(ledger, volume_id, staging_path));
  return mounts.empty() ? std::nullopt : std::optional(mounts.front());
}

async::Task<Answer> Unstage(Steward& steward, Operation& operation, Request request) {
  const std::shared_ptr<const MountTable> table = co_await steward.world.host.Mounts();
  const std::optional<std::string> publish =
      FindPublish(steward.ledger, table.get(), request.volume_id, request.staging_path);
  if (!publish || request.staging_path.empty()) co_return co_await steward.Send(operation, request);

  operation.started = true;
  OweUnstage(steward, request.volume_id, request.staging_path);
  co_await steward.ledger.Commit(/*sync=*/true);
  // After OK the engine detaches, unless it knows of another user. It knows none for this publish.
  const Step* step = steward.ledger.Find(request.volume_id, State::kPublished, *publish);
  if (step != nullptr && step->uncertain && table && !IsMounted(*table, *publish)) {
    const Why why("unstage-put-off", "a publish that was lost may still land at " + *publish);
    co_return steward.Say(request, Refusal(Code::kUnavailable, "csi-shim: " + why.reason), why);
  }
  co_return steward.Say(request, Answer(),
                        Why("unstage-put-off", "it is still published at " + *publish +
                                                   "; the unstage follows the last unpublish"));
}

async::Task<Answer> Publish(Steward& steward, Operation& operation, Request request) {
  const Step* stage = steward.ledger.Find(request.volume_id, State::kStaged, request.staging_path);
  if (stage != nullptr && stage->debt == Debt::kAbandoned) {
    Acknowledge(steward.ledger, request.volume_id, request.staging_path);
  }
  co_return co_await steward.Send(operation, request);
}

async::Task<Answer> Unpublish(Steward& steward, Operation& operation, Request request) {
  const Answer answer = co_await steward.Send(operation, request);
  // Before the answer, since the engine's next call may be the detach.
  if (answer.ok()) co_await PayUnstages(steward, operation, request.volume_id, Patience::kUsual);
  co_return answer;
}

void OweUnstage(Steward& steward, const std::string& volume_id, const std::string& staging_path) {
  const Step* known = steward.ledger.Find(volume_id, State::kStaged, staging_path);
  Step stage = {.state = State::kStaged, .place = staging_path, .since = steward.Now()};
  if (known != nullptr) stage = *known;
  stage.debt = Debt::kAsked;
  steward.ledger.Put(volume_id, std::move(stage));
  steward.on_debt(volume_id);
}

void Acknowledge(Ledger& ledger, const std::string& volume_id, const std::string& staging_path) {
  if (ledger.Find(volume_id, State::kStaged, staging_path) == nullptr) return;
  ledger.Edit(volume_id).Find(State::kStaged, staging_path)->debt = Debt::kNone;
}

absl::Time AbandonedAt(const Steward& steward, const std::string& volume_id) {
  absl::Duration patience = steward.policy.abandon_time;
  absl::Time last = steward.started;
  if (const auto known = steward.recent.find(VolumeLine(volume_id));
      known != steward.recent.end()) {
    patience = std::max(patience, known->second.stage_patience);
    for (const auto& [place, time] : known->second.last_call) last = std::max(last, time);
  }
  return last + patience;
}

bool OwesUnstage(const Steward& steward, const std::string& volume_id, Patience patience) {
  const std::vector<Step> stages = steward.ledger.Steps(volume_id, State::kStaged);
  return std::any_of(stages.begin(), stages.end(),
                     [&](const Step& stage) { return IsDue(steward, volume_id, stage, patience); });
}

async::Task<> PayUnstages(Steward& steward, Operation& operation, std::string volume_id,
                          Patience patience) {
  if (!OwesUnstage(steward, volume_id, patience)) co_return;
  const std::shared_ptr<const MountTable> table = co_await steward.world.host.Mounts();
  const std::vector<Step> stages = steward.ledger.Steps(volume_id, State::kStaged);
  for (const Step& stage : stages) {
    if (!IsDue(steward, volume_id, stage, patience)) continue;
    if (stage.undone && table && !IsMounted(*table, stage.place)) {
      if (steward.Now() >= stage.may_land_until) {
        steward.ledger.Drop(volume_id, State::kStaged, stage.place);
      }
      continue;
    }
    const Why why = WhyUnstage(stage);
    const bool unasked = stage.debt == Debt::kAbandoned;
    if (unasked && !table) {
      steward.Keep(volume_id, Why(why.cause,
                                  "the engine gave up on a stage, but the plugin's mount "
                                  "table cannot be seen, so it may be in use"));
    } else if (const auto publish =
                   FindPublish(steward.ledger, table.get(), volume_id, stage.place)) {
      steward.Keep(volume_id, Why(why.cause, "not unstaged while it is published at " + *publish));
    } else if (!unasked || steward.May(steward.policy.repairs.unstage, volume_id, why)) {
      // Should the engine come back after all, a slow stage must not be undone for ever.
      if (unasked)
        steward.RecentIn(VolumeLine(volume_id)).stage_patience = kPatienceAfterMisjudging;
      co_await steward.Send(operation, UnstageRequest(volume_id, stage.place), why);
    }
  }
}

}  // namespace shim::core
