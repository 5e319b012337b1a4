#include "core/creating.h"

#include "core/engine.h"
#include "core/staging.h"

namespace shim::core {
namespace {

bool IsRepeat(const Steward& steward, const Creation* made, const Request& request) {
  if (made == nullptr || made->sealed_answer.empty() || made->digest != request.digest ||
      steward.Now() - made->time > kCreateMemory) {
    return false;
  }
  if (const std::optional<bool> idempotent = steward.policy.idempotent_create) return !*idempotent;
  // Some plugins confirm any ID, so a delete that this shim may have missed would go unnoticed.
  return !made->hearsay && !steward.engine->traits().several_controllers;
}

// Keeps only the note of a possible orphan.
void Retire(Book& book, Creation creation) {
  if (!creation.lost_at) return book.EraseCreation(creation.name);
  creation.digest = creation.volume_id = creation.sealed_answer = "";
  book.Put(std::move(creation));
}

}  // namespace

flow::Task<Answer> Create(Steward& steward, Turn& turn, Request request) {
  if (const Creation* known = steward.book.FindCreation(request.name);
      IsRepeat(steward, known, request)) {
    const Creation made = *known;
    Request question = request;
    question.method = Method::kValidate;
    question.volume_id = made.volume_id;
    question.sealed_answer = made.sealed_answer;
    const Answer exists = co_await steward.Send(
        turn, question, Why("repeat", "checking that the volume made for this request exists"));
    if (exists.ok()) {
      Answer same = {.volume = {.id = made.volume_id}, .sealed = made.sealed_answer};
      co_return steward.Say(request, std::move(same),
                            Why("repeat", "the same request made this volume, and it exists"));
    }
    if (exists.code == Code::kNotFound) {
      steward.book.Erase(made.volume_id);
      Retire(steward.book, made);
    } else if (exists.code != Code::kUnimplemented && exists.code != Code::kInvalidArgument) {
      co_return Refusal(exists.code, "csi-shim: this request made volume " + made.volume_id +
                                         ", and the plugin does not say whether it still exists: " +
                                         exists.message);
    }
  }
  const Answer answer = co_await steward.Send(turn, request);
  // The engine must not learn of a volume that a restart would forget.
  co_await steward.book.Commit(/*sync=*/false);
  co_return answer;
}

flow::Task<Answer> Delete(Steward& steward, Turn& turn, Request request) {
  co_await PayUnstages(steward, turn, request.volume_id, Patience::kNone);
  co_return co_await steward.Send(turn, request);
}

CreationChange::CreationChange(Steward& steward, const Request& request)
    : steward_(steward), request_(request), began_(steward.Now()) {
  Book& book = steward.book;
  if (request.method == Method::kCreate) {
    if (const Creation* known = book.FindCreation(request.name)) before_ = *known;
    Creation creation = before_.value_or(Creation{.name = request.name, .time = began_});
    creation.pending = true;
    book.Put(std::move(creation));
  } else if (request.method == Method::kDelete) {
    const Volume* volume = book.Find(request.volume_id);
    const Creation* known = volume == nullptr ? nullptr : book.FindCreation(volume->name);
    if (known == nullptr || known->volume_id != request.volume_id) return;
    before_ = *known;
    Creation creation = *known;
    creation.hearsay = true;
    book.Put(std::move(creation));
  }
}

void CreationChange::End(const Answer& answer) {
  if (request_.method == Method::kCreate) EndCreate(answer);
  if (request_.method == Method::kDelete) EndDelete(answer);
}

void CreationChange::EndCreate(const Answer& answer) {
  Book& book = steward_.book;
  if (!before_ && !answer.ok() && !IsUncertain(answer.code)) {
    return book.EraseCreation(request_.name);
  }
  Creation creation = before_.value_or(Creation{.name = request_.name, .time = began_});
  creation.hearsay = creation.hearsay || steward_.sole_controller_since > began_;
  if (answer.ok() && !answer.volume.id.empty()) {
    if (steward_.policy.idempotent_create.value_or(false)) creation.lost_at.reset();
    creation.digest = request_.digest;
    creation.volume_id = answer.volume.id;
    creation.sealed_answer = answer.sealed;
    creation.time = steward_.Now();
    creation.hearsay = steward_.sole_controller_since > began_;
    book.Edit(answer.volume.id).name = request_.name;
  } else if (answer.ok() || IsUncertain(answer.code)) {
    creation.lost_at = steward_.Now();
  }
  book.Put(std::move(creation));
}

void CreationChange::EndDelete(const Answer& answer) {
  if (answer.ok()) {
    if (before_) {
      steward_.recent.erase("name " + before_->name);
      Retire(steward_.book, *before_);
    }
    steward_.book.Erase(request_.volume_id);
    steward_.recent.erase(VolumeLine(request_.volume_id));
  } else if (before_ && !IsUncertain(answer.code) && steward_.sole_controller_since <= began_) {
    steward_.book.Put(*before_);
  }
}

void ExpireCreations(Book& book, absl::Time now) {
  std::vector<Creation> old;
  for (const auto& [name, creation] : book.creations()) {
    if (creation.pending || now - creation.time <= kCreateMemory) continue;
    const bool listed = creation.lost_at && now - *creation.lost_at <= kOrphanMemory;
    if (listed && creation.digest.empty()) continue;
    old.push_back(creation);
    if (!listed) old.back().lost_at.reset();
  }
  for (Creation& creation : old) Retire(book, std::move(creation));
}

}  // namespace shim::core
