#include "core/rules/shared_disk.h"

#include "absl/strings/str_cat.h"
#include "core/ledger/creation_change.h"
#include "core/model/folders.h"
#include "core/ports/plugin.h"
#include "lib/base/text.h"

namespace shim::core {

// A plugin that unpacks a copy into another volume's folder overwrites that volume's files.
async::Task<std::optional<Answer>> SharedDiskGuard::ReserveFolder(const Request& request) {
  const bool copies = !request.source_snapshots.empty() || !request.source_volumes.empty();
  if (!copies || policy_.place_options.empty()) co_return std::nullopt;
  auto others = co_await engine_->OptionsInUse();
  if (!others.ok()) {
    co_return CannotCheck(request,
                          "not copied until it is known that no other volume has its folder",
                          others.status());
  }
  others->insert(copying_.begin(), copying_.end());
  for (const std::string& option : policy_.place_options) {
    const std::string own = FolderOf(request.name, request.parameters, option);
    for (const auto& [name, options] : *others) {
      const std::string theirs = FolderOf(name, options, option);
      if (!FoldersOverlap(own, theirs)) continue;
      co_return Refuse(
          request, Code::kInvalidArgument,
          absl::StrCat("not copied into the folder ", own, ", as the volume ", name, " lies in ",
                       theirs, " and would be overwritten; give the copy a ", option,
                       " of its own"));
    }
  }
  copying_[request.name] = request.parameters;
  co_return std::nullopt;
}

// Some plugins answer with any disk of that name in the account.
async::Task<Answer> SharedDiskGuard::SendUnlessNameTaken(Operation& operation,
                                                         const Request& request) {
  if (!policy_.names_are_shared) co_return co_await caller_.Send(operation, request);
  if (!older_disks_.contains(request.name)) {
    absl::StatusOr<StoredVolumes> disks = co_await plugin_.ListVolumes();
    if (!disks.ok()) {
      co_return CannotCheck(
          request, "not created until it is known that no other cluster has a disk of this name",
          disks.status());
    }
    std::erase_if(*disks, [&](const auto& disk) {
      const Volume* own = ledger_.Find(disk.first);
      return own != nullptr && own->name == request.name;
    });
    older_disks_[request.name] = *std::move(disks);
  }
  const Answer answer = co_await caller_.Send(operation, request);
  if (IsUncertain(answer.code)) co_return answer;
  const std::string& id = answer.volume.id;
  const bool taken = older_disks_[request.name].contains(id);
  older_disks_.erase(request.name);
  if (!taken) co_return answer;
  ledger_.EraseCreation(request.name);
  ledger_.EraseIdle([&id](const Volume& volume) { return volume.id == id; });
  co_return Refuse(request, Code::kAlreadyExists,
                   "the storage had a disk of this name already, which another cluster may be "
                   "using; choose another name, or import the disk " +
                       id);
}

// Some plugins shorten names. Deleting either of the two volumes would destroy the data of both.
async::Task<Answer> SharedDiskGuard::RefuseIfShared(const Request& request, Answer answer) {
  const std::string& id = answer.volume.id;
  const absl::StatusOr<std::string> other = co_await engine_->OtherNameOf(id, request.name);
  if (!other.ok()) {
    co_return CannotCheck(
        request,
        "the plugin has made it, but it is not known whether another volume has the same disk",
        other.status());
  }
  if (other->empty()) {
    ledger_.Edit(id).name = request.name;
    co_return answer;
  }
  if (const Creation* made = ledger_.FindCreation(request.name)) Retire(ledger_, *made);
  ledger_.Edit(id).name = *other;
  co_return Refuse(request, Code::kAlreadyExists,
                   absl::StrCat("the plugin answered with ", id, ", which holds the volume ",
                                *other, "; choose a name that differs sooner, or is shorter"));
}

Answer SharedDiskGuard::Refuse(const Request& request, Code code, const std::string& why) const {
  return tracer_.Refused(request, code, Reason("shared-disk", why));
}

Answer SharedDiskGuard::CannotCheck(const Request& request, const char* what,
                                    const absl::Status& error) const {
  return Refuse(request, Code::kUnavailable, absl::StrCat(what, ": ", base::Why(error)));
}

}  // namespace shim::core
