#include "core/ledger/creation_change.h"

namespace shim::core {

void Retire(Ledger& ledger, Creation creation) {
  if (!creation.lost_at) return ledger.EraseCreation(creation.name);
  creation.digest = creation.volume_id = creation.sealed_answer = "";
  ledger.Put(std::move(creation));
}

CreationChange::CreationChange(Ledger& ledger, const Policy& policy, const Request& request)
    : ledger_(ledger), policy_(policy), request_(request), began_(ledger.Now()) {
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
  if (!before_ && !answer.ok() && !IsUncertain(answer.code)) {
    return ledger_.EraseCreation(request_.name);
  }
  Creation creation = before_.value_or(Creation{.name = request_.name, .time = began_});
  creation.hearsay = creation.hearsay || ledger_.sole_controller_since() > began_;
  if (answer.ok() && !answer.volume.id.empty()) {
    if (policy_.idempotent_create.value_or(false)) creation.lost_at.reset();
    creation.digest = request_.digest;
    creation.volume_id = answer.volume.id;
    creation.sealed_answer = answer.sealed;
    creation.time = ledger_.Now();
    creation.hearsay = ledger_.sole_controller_since() > began_;
    if (std::string& name = ledger_.Edit(answer.volume.id).name; name.empty()) name = request_.name;
  } else if (answer.ok() || IsUncertain(answer.code)) {
    creation.lost_at = ledger_.Now();
  }
  ledger_.Put(std::move(creation));
}

void CreationChange::EndDelete(const Answer& answer) {
  if (answer.ok()) {
    if (before_) Retire(ledger_, *before_);
    ledger_.Erase(request_.volume_id);
  } else if (before_ && !IsUncertain(answer.code) && ledger_.sole_controller_since() <= began_) {
    ledger_.Put(*before_);
  }
}

void ExpireCreations(Ledger& ledger) {
  const absl::Time now = ledger.Now();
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
