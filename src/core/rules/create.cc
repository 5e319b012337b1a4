#include "core/rules/create.h"

#include "absl/strings/str_cat.h"
#include "core/ledger/creation_change.h"
#include "core/model/folders.h"
#include "core/ports/plugin.h"
#include "lib/base/text.h"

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

// Some plugins shorten names. Deleting either of the two volumes would destroy the data of both.
async::Task<Answer> RefuseIfShared(const CreateRule& rule, const Request& request, Answer answer) {
  const std::string& id = answer.volume.id;
  const absl::StatusOr<std::string> asked = co_await rule.engine->OtherNameOf(id, request.name);
  if (!asked.ok()) {
    const Reason why("shared-disk",
                     "the plugin has made it, but it is not known whether another "
                     "volume has the same disk: " +
                         base::Why(asked.status()));
    co_return rule.tracer.Refused(request, Code::kUnavailable, why);
  }
  const std::string& other = *asked;
  if (other.empty()) {
    rule.ledger.Edit(id).name = request.name;
    co_return answer;
  }
  if (const Creation* made = rule.ledger.FindCreation(request.name)) Retire(rule.ledger, *made);
  rule.ledger.Edit(id).name = other;
  const Reason why("shared-disk",
                   absl::StrCat("the plugin answered with ", id, ", which holds the volume ", other,
                                "; choose a name that differs sooner, or is shorter"));
  co_return rule.tracer.Refused(request, Code::kAlreadyExists, why);
}

// A plugin that unpacks a copy into a folder that another volume has overwrites that volume's
// files.
async::Task<std::optional<Answer>> RefuseIfFolderTaken(const CreateRule& rule,
                                                       const Request& request) {
  const bool copies = !request.source_snapshots.empty() || !request.source_volumes.empty();
  if (!copies || rule.policy.place_options.empty()) co_return std::nullopt;
  auto others = co_await rule.engine->OptionsInUse();
  if (!others.ok()) {
    const Reason why("shared-disk",
                     "not copied until it is known that no other volume has its "
                     "folder: " +
                         base::Why(others.status()));
    co_return rule.tracer.Refused(request, Code::kUnavailable, why);
  }
  others->insert(rule.copying.begin(), rule.copying.end());
  for (const std::string& option : rule.policy.place_options) {
    const std::string own = FolderOf(request.name, request.parameters, option);
    for (const auto& [name, options] : *others) {
      const std::string theirs = FolderOf(name, options, option);
      if (!FoldersOverlap(own, theirs)) continue;
      const Reason why("shared-disk", absl::StrCat("not copied into the folder ", own,
                                                   ", as the volume ", name, " lies in ", theirs,
                                                   " and would be overwritten; give the copy a ",
                                                   option, " of its own"));
      co_return rule.tracer.Refused(request, Code::kInvalidArgument, why);
    }
  }
  rule.copying[request.name] = request.parameters;
  co_return std::nullopt;
}

// Some plugins answer with any disk of that name in the account.
async::Task<Answer> SendUnlessNameTaken(const CreateRule& rule, Operation& operation,
                                        const Request& request) {
  if (!rule.policy.names_are_shared) co_return co_await rule.caller.Send(operation, request);
  if (!rule.older_disks.contains(request.name)) {
    absl::StatusOr<std::set<std::string>> disks = co_await rule.plugin.ListVolumes();
    if (!disks.ok()) {
      const Reason why(
          "shared-disk",
          "not created until it is known that no other cluster has a disk of this name: " +
              base::Why(disks.status()));
      co_return rule.tracer.Refused(request, Code::kUnavailable, why);
    }
    std::erase_if(*disks, [&](const std::string& id) {
      const Volume* own = rule.ledger.Find(id);
      return own != nullptr && own->name == request.name;
    });
    rule.older_disks[request.name] = *std::move(disks);
  }
  const Answer answer = co_await rule.caller.Send(operation, request);
  if (IsUncertain(answer.code)) co_return answer;
  const std::string& id = answer.volume.id;
  const bool taken = rule.older_disks[request.name].contains(id);
  rule.older_disks.erase(request.name);
  if (!taken) co_return answer;
  rule.ledger.EraseCreation(request.name);
  rule.ledger.EraseIdle([&id](const Volume& volume) { return volume.id == id; });
  const Reason why("shared-disk",
                   "the storage had a disk of this name already, which another cluster may be "
                   "using; choose another name, or import the disk " +
                       id);
  co_return rule.tracer.Refused(request, Code::kAlreadyExists, why);
}

async::Task<Answer> CreateOnce(const CreateRule& rule, Operation& operation,
                               const Request& request) {
  if (!request.wrong_option.empty()) {
    const Reason why("bad-request", request.wrong_option);
    co_return rule.tracer.Refused(request, Code::kInvalidArgument, why);
  }
  // An engine's rules clear it when they see to it.
  if (request.provision != Provision()) {
    const Reason why("bad-request",
                     "the shim restores, clones, imports and keeps volumes only "
                     "under Swarm, and needs the Docker socket for it");
    co_return rule.tracer.Refused(request, Code::kInvalidArgument, why);
  }
  if (const int limit = rule.policy.max_name_length;
      limit > 0 && std::ssize(request.name) > limit) {
    const Reason why("bad-request", absl::StrCat("the plugin cuts names that are longer than ",
                                                 limit, " bytes (max-name-length)"));
    co_return rule.tracer.Refused(request, Code::kInvalidArgument, why);
  }
  if (const std::optional<Answer> refusal = co_await RefuseIfFolderTaken(rule, request))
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
  Answer answer = co_await SendUnlessNameTaken(rule, operation, request);
  if (!answer.ok() || answer.volume.id.empty()) co_return answer;
  if (!request.source_snapshots.empty() && !rule.policy.restore_owners_flag.empty()) {
    rule.tracer.Write({.event = "notice",
                       .volume_id = answer.volume.id,
                       .reason = "this plugin's restore has lost the owners and modes of its files",
                       .cause = "restore"});
  }
  co_return co_await RefuseIfShared(rule, request, std::move(answer));
}

}  // namespace

async::Task<Answer> CreateRule::Create(Operation& operation, Request request) const {
  const Answer answer = co_await CreateOnce(*this, operation, request);
  copying.erase(request.name);
  // The plugin's own errors are recorded already.
  if (answer.ok() || answer.from_shim) history.Record(request, answer);
  // The engine must not learn of a volume that a restart would forget.
  co_await ledger.Commit(/*sync=*/false);
  co_return answer;
}

}  // namespace shim::core
