#include "core/rules/create.h"

#include "absl/strings/str_cat.h"
#include "core/ledger/creation_change.h"

namespace shim::core {
namespace {

bool IsRepeat(const CreateRule& rule, const Creation* made, const Request& request) {
  if (made == nullptr || made->sealed_answer.empty() || made->digest != request.digest ||
      rule.ledger.Now() - made->time > kCreateMemory) {
    return false;
  }
  if (const std::optional<bool> idempotent = rule.policy.idempotent_create) return !*idempotent;
  // Some plugins confirm any ID, so a delete that this shim may have missed would go unnoticed.
  return !made->hearsay && !rule.engine->traits().several_controllers;
}

// Empty if nothing is.
std::string WhatIsWrong(const Request& request, const Policy& policy) {
  if (!request.wrong_option.empty()) return request.wrong_option;
  // An engine's rules clear it when they see to it.
  if (request.provision != Provision()) {
    return "the shim restores, clones, imports and keeps volumes only under Swarm, and needs the "
           "Docker socket for it";
  }
  const int limit = policy.max_name_length;
  if (limit <= 0 || std::ssize(request.name) <= limit) return "";
  return absl::StrCat("the plugin cuts names that are longer than ", limit,
                      " bytes (max-name-length)");
}

async::Task<Answer> CreateOnce(const CreateRule& rule, Operation& operation,
                               const Request& request) {
  if (const std::string wrong = WhatIsWrong(request, rule.policy); !wrong.empty())
    co_return rule.tracer.Refused(request, Code::kInvalidArgument, Reason("bad-request", wrong));
  if (const std::optional<Answer> refusal = co_await rule.guard.ReserveFolder(request))
    co_return *refusal;
  if (const Creation* known = rule.ledger.FindCreation(request.name);
      IsRepeat(rule, known, request)) {
    const Creation made = *known;
    Request question = request;
    question.method = Method::kValidate;
    question.volume_id = made.volume_id;
    question.sealed_answer = made.sealed_answer;
    const Answer exists = co_await rule.caller.Send(
        operation, question,
        Reason("repeat", "checking that the volume made for this request exists"));
    if (exists.ok()) {
      Answer same = {.volume = {.id = made.volume_id}, .sealed = made.sealed_answer};
      co_return rule.tracer.Answered(
          request, std::move(same),
          Reason("repeat", "the same request made this volume, and it exists"));
    }
    if (exists.code == Code::kNotFound) {
      rule.ledger.Erase(made.volume_id);
      Retire(rule.ledger, made);
    } else if (exists.code != Code::kUnimplemented && exists.code != Code::kInvalidArgument) {
      co_return Refusal(exists.code, "csi-shim: this request made volume " + made.volume_id +
                                         ", and the plugin does not say whether it still exists: " +
                                         exists.message);
    }
  }
  Answer answer = co_await rule.guard.SendUnlessNameTaken(operation, request);
  if (!answer.ok() || answer.volume.id.empty()) co_return answer;
  if (!request.source_snapshots.empty() && !rule.policy.restore_owners_flag.empty()) {
    rule.tracer.Write({.event = "notice",
                       .volume_id = answer.volume.id,
                       .reason = "this plugin's restore has lost the owners and modes of its files",
                       .cause = "restore"});
  }
  co_return co_await rule.guard.RefuseIfShared(request, std::move(answer));
}

}  // namespace

async::Task<Answer> CreateRule::Create(Operation& operation, Request request) const {
  const Answer answer = co_await CreateOnce(*this, operation, request);
  guard.ReleaseFolder(request.name);
  // The plugin's own errors are recorded already.
  if (answer.ok() || answer.from_shim) history.Record(request, answer);
  // The engine must not learn of a volume that a restart would forget.
  co_await ledger.Commit(/*sync=*/false);
  co_return answer;
}

}  // namespace shim::core
