#include "core/rules/create.h"

#include "absl/strings/str_cat.h"
#include "core/engine.h"
#include "core/rules/stage.h"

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
void Retire(Ledger& ledger, Creation creation) {
  if (!creation.lost_at) return ledger.EraseCreation(creation.name);
  creation.digest = creation.volume_id = creation.sealed_answer = "";
  ledger.Put(std::move(creation));
}

// Some plugins shorten names. Deleting either of the two volumes would destroy the data of both.
async::Task<Answer> RefuseIfShared(Steward& steward, const Request& request, Answer answer) {
  const std::string& id = answer.volume.id;
  const std::string other = co_await steward.engine->OtherNameOf(id, request.name);
  if (other.empty()) {
    steward.ledger.Edit(id).name = request.name;
    co_return answer;
  }
  if (const Creation* made = steward.ledger.FindCreation(request.name))
    Retire(steward.ledger, *made);
  steward.ledger.Edit(id).name = other;
  const Why why("shared-disk",
                absl::StrCat("the plugin answered with ", id, ", which holds the volume ", other,
                             "; choose a name that differs sooner, or is shorter"));
  co_return steward.Say(request, Refusal(Code::kAlreadyExists, "csi-shim: " + why.reason), why);
}

async::Task<Answer> CreateOnce(Steward& steward, Operation& operation, const Request& request) {
  if (const int limit = steward.policy.max_name_length;
      limit > 0 && std::ssize(request.name) > limit) {
    const Why why("bad-request", absl::StrCat("the plugin cuts names that are longer than ", limit,
                                              " bytes (max-name-length)"));
    co_return steward.Say(request, Refusal(Code::kInvalidArgument, "csi-shim: " + why.reason), why);
  }
  if (const Creation* known = steward.ledger.FindCreation(request.name);
      IsRepeat(steward, known, request)) {
    const Creation made = *known;
    Request question = request;
    question.method = Method::kValidate;
    question.volume_id = made.volume_id;
    question.sealed_answer = made.sealed_answer;
    const Answer exists = co_await steward.Send(
        operation, question,
        Why("repeat", "checking that the volume made for this request exists"));
    if (exists.ok()) {
      Answer same = {.volume = {.id = made.volume_id}, .sealed = made.sealed_answer};
      co_return steward.Say(request, std::move(same),
                            Why("repeat", "the same request made this volume, and it exists"));
    }
    if (exists.code == Code::kNotFound) {
      steward.ledger.Erase(made.volume_id);
      Retire(steward.ledger, made);
    } else if (exists.code != Code::kUnimplemented && exists.code != Code::kInvalidArgument) {
      co_return Refusal(exists.code, "csi-shim: this request made volume " + made.volume_id +
                                         ", and the plugin does not say whether it still exists: " +
                                         exists.message);
    }
  }
  Answer answer = co_await steward.Send(operation, request);
  if (!answer.ok() || answer.volume.id.empty()) co_return answer;
  co_return co_await RefuseIfShared(steward, request, std::move(answer));
}

}  // namespace

async::Task<Answer> Create(Steward& steward, Operation& operation, Request request) {
  const Answer answer = co_await CreateOnce(steward, operation, request);
  // The plugin's own errors have been counted.
  if (answer.ok() || answer.message.starts_with("csi-shim: "))
    steward.Remember(operation, request, answer);
  // The engine must not learn of a volume that a restart would forget.
  co_await steward.ledger.Commit(/*sync=*/false);
  co_return answer;
}

async::Task<Answer> Delete(Steward& steward, Operation& operation, Request request) {
  co_await PayUnstages(steward, operation, request.volume_id, Patience::kNone);
  co_return co_await steward.Send(operation, request);
}

CreationChange::CreationChange(Steward& steward, const Request& request)
    : steward_(steward), request_(request), began_(steward.Now()) {
  Ledger& ledger = steward.ledger;
  if (request.method == Method::kCreate) {
    if (const Creation* known = ledger.FindCreation(request.name)) before_ = *known;
    Creation creation = before_.value_or(Creation{.name = request.name, .time = began_});
    creation.pending = true;
    ledger.Put(std::move(creation));
  } else if (request.method == Method::kDelete) {
    const Volume* volume = ledger.Find(request.volume_id);
    const Creation* known = volume == nullptr ? nullptr : ledger.FindCreation(volume->name);
    if (known == nullptr || known->volume_id != request.volume_id) return;
    before_ = *known;
    Creation creation = *known;
    creation.hearsay = true;
    ledger.Put(std::move(creation));
  }
}

void CreationChange::End(const Answer& answer) {
  if (request_.method == Method::kCreate) EndCreate(answer);
  if (request_.method == Method::kDelete) EndDelete(answer);
}

void CreationChange::EndCreate(const Answer& answer) {
  Ledger& ledger = steward_.ledger;
  if (!before_ && !answer.ok() && !IsUncertain(answer.code)) {
    return ledger.EraseCreation(request_.name);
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
    if (std::string& name = ledger.Edit(answer.volume.id).name; name.empty()) name = request_.name;
  } else if (answer.ok() || IsUncertain(answer.code)) {
    creation.lost_at = steward_.Now();
  }
  ledger.Put(std::move(creation));
}

void CreationChange::EndDelete(const Answer& answer) {
  if (answer.ok()) {
    if (before_) {
      steward_.recent.erase("name " + before_->name);
      Retire(steward_.ledger, *before_);
    }
    steward_.ledger.Erase(request_.volume_id);
    steward_.recent.erase(VolumeLine(request_.volume_id));
  } else if (before_ && !IsUncertain(answer.code) && steward_.sole_controller_since <= began_) {
    steward_.ledger.Put(*before_);
  }
}

void ExpireCreations(Ledger& ledger, absl::Time now) {
  std::vector<Creation> old;
  for (const auto& [name, creation] : ledger.creations()) {
    if (creation.pending || now - creation.time <= kCreateMemory) continue;
    const bool listed = creation.lost_at && now - *creation.lost_at <= kOrphanMemory;
    if (listed && creation.digest.empty()) continue;
    old.push_back(creation);
    if (!listed) old.back().lost_at.reset();
  }
  for (Creation& creation : old) Retire(ledger, std::move(creation));
}

}  // namespace shim::core
