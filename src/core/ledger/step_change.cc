#include "core/ledger/step_change.h"

namespace shim::core {
namespace {

Level LevelTouchedBy(Method method) {
  switch (method) {
    case Method::kAttach:
    case Method::kDetach:
      return Level::kAttached;
    case Method::kStage:
    case Method::kUnstage:
      return Level::kStaged;
    case Method::kPublish:
    case Method::kUnpublish:
      return Level::kPublished;
    default:
      return Level::kCreated;
  }
}

}  // namespace

StepChange::StepChange(Ledger& ledger, const Policy& policy, const Request& request, Origin origin,
                       absl::Time now)
    : ledger_(ledger),
      policy_(policy),
      request_(request),
      origin_(origin),
      began_(now),
      undoes_(request.method == Method::kDetach || request.method == Method::kUnstage ||
              request.method == Method::kUnpublish),
      place_(PlaceOf(request)),
      known_volume_(ledger.Find(request.volume_id) != nullptr) {
  if (request.volume_id.empty()) return;
  if (request.method == Method::kDetach && place_.empty()) {
    for (Step& step : ledger.Steps(request.volume_id, Level::kAttached)) {
      step.Apply(StepEvent::kDoubted);
      ledger.Put(request.volume_id, step);
    }
  }
  if (place_.empty()) return;
  level_ = LevelTouchedBy(request.method);
  if (const Step* known = ledger.Find(request.volume_id, level_, place_)) before_ = *known;

  Step step = before_.value_or(Step{.level = level_, .place = place_, .since = now});
  if (undoes_) {
    step.Apply(StepEvent::kDoubted);
    // The mount table tells whether an unpublish happened. For the others, only a repeat does.
    if (level_ != Level::kPublished) step.Apply(StepEvent::kUndoOwed);
  } else {
    if (!before_) step.state = StepState::kUndone;
    if (step.undone()) step.since = now;
    step.Reopen();
    step.may_land_until = now + policy.call_timeout + policy.settle_time;
    if (level_ == Level::kPublished) step.staging_path = request.staging_path;
    if (level_ != Level::kAttached) ledger.Edit(request.volume_id).unstaged = false;
  }
  ledger.Put(request.volume_id, std::move(step));
}

void StepChange::End(Code code, absl::Time now) {
  if (request_.method == Method::kDetach && place_.empty() && code == Code::kOk) {
    for (const Step& step : ledger_.Steps(request_.volume_id, Level::kAttached)) {
      EndUndoing(step, code);
    }
  }
  const Step* step = ledger_.Find(request_.volume_id, level_, place_);
  if (step == nullptr) return;
  if (undoes_) {
    EndUndoing(*step, code);
  } else {
    EndTaking(*step, code, now);
  }
}

void StepChange::EndTaking(Step step, Code code, absl::Time now) {
  if (code == Code::kResourceExhausted) {
    step.may_land_until = before_ ? before_->may_land_until : absl::UnixEpoch();
  } else if (IsUncertain(code)) {
    step.may_land_until = now + policy_.settle_time;
  } else if (code == Code::kOk) {
    step.Apply(StepEvent::kConfirmed);
    step.hearsay = false;
    step.may_land_until = absl::UnixEpoch();
  } else {
    // A definite answer also settles an earlier call that was lost: it is not at work any more.
    if (before_) before_->may_land_until = absl::UnixEpoch();
    return Restore();
  }
  ledger_.Put(request_.volume_id, std::move(step));
}

void StepChange::EndUndoing(Step step, Code code) {
  if (code != Code::kOk) {
    if (IsUncertain(code)) return;
    if (origin_ == Origin::kShim && step.level == Level::kStaged) {
      if (before_) step.state = After(before_->state, StepEvent::kUndoOwed);
      before_ = step;
    }
    return Restore();
  }
  if (step.level == Level::kStaged) ledger_.Edit(request_.volume_id).unstaged = true;
  if (step.level == Level::kPublished || step.may_land_until <= began_) {
    return ledger_.Drop(request_.volume_id, step.level, step.place);
  }
  step.state = StepState::kUndone;
  ledger_.Put(request_.volume_id, std::move(step));
}

void StepChange::Restore() {
  if (before_) return ledger_.Put(request_.volume_id, *before_);
  ledger_.Drop(request_.volume_id, level_, place_);
  // An ID that only ever drew an error is no volume to list.
  if (!known_volume_ && ledger_.IsKept() && ledger_.Find(request_.volume_id)->steps.empty()) {
    ledger_.Erase(request_.volume_id);
  }
}

}  // namespace shim::core
