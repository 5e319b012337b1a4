#include "wrap/swap.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "base/places.h"
#include "base/status.h"
#include "base/text.h"
#include "config/document.h"
#include "os/file.h"
#include "os/mounts.h"

namespace shim::wrap {
namespace {

using base::kPropagated;
constexpr char kJournal[] = "/journal.json";  // There from the first change to the last.
constexpr char kArchive[] = "/plugin.tar";    // There while it is whole and not yet installed.
constexpr char kLock[] = "/lock";
constexpr char kData[] =
    "/data";  // What moves between the root file systems, numbered as in the journal.

absl::Status Move(const std::string& from, const std::string& to) {
  if (rename(from.c_str(), to.c_str()) != 0) return os::Error("cannot move " + from + " to " + to);
  RETURN_IF_ERROR(os::SyncFolder(os::Parent(to)));
  return os::SyncFolder(os::Parent(from));
}

// A mount point that starts with `prefix`, or nothing.
absl::StatusOr<std::string> MountUnder(const Host& host, const std::string& prefix) {
  ASSIGN_OR_RETURN(const core::MountTable mounts, os::ReadMounts(host.process));
  for (const core::Mount& mount : mounts) {
    if (mount.path.starts_with(prefix)) return mount.path;
  }
  return "";
}

// Docker unmounts a plugin's folders only after it has answered `disable`.
absl::Status AwaitUnmount(const Host& host, const std::string& id) {
  for (int tries = 0;; ++tries) {
    ASSIGN_OR_RETURN(const std::string left,
                     MountUnder(host, host.plugins_inside + "/" + id + "/"));
    if (left.empty()) return absl::OkStatus();
    if (tries == 600) return absl::FailedPreconditionError(left + " is still mounted");
    absl::SleepFor(absl::Milliseconds(50));
  }
}

}  // namespace

Swap::Swap(const docker::Client& docker, Host host, std::string name, const Console& console)
    : docker_(docker),
      host_(std::move(host)),
      name_(std::move(name)),
      console_(console),
      folder_(host_.plugins + "/csi-shim-swap-" + http::Escape(name_)) {}

Swap::~Swap() {
  if (!lock_.valid() || os::Exists(folder_ + kJournal) || os::Exists(folder_ + kPropagated) ||
      !os::List(folder_ + kData).empty())
    return;
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

absl::StatusOr<Swap> Swap::Open(const docker::Client& docker, const Host& host,
                                const std::string& name, const Console& console) {
  Swap swap(docker, host, name, console);
  RETURN_IF_ERROR(os::MakeFolders(swap.folder_));
  RETURN_IF_ERROR(os::SyncFolder(host.plugins));
  absl::StatusOr<os::Descriptor> lock = os::TryLock(swap.folder_ + kLock);
  if (absl::IsUnavailable(lock.status())) {
    return absl::UnavailableError("another csi-shim wrap is at work on " + name);
  }
  ASSIGN_OR_RETURN(swap.lock_, std::move(lock));
  if (os::Exists(swap.folder_ + kJournal)) RETURN_IF_ERROR(swap.Unfinished(swap.Resume()));
  return swap;
}

absl::Status Swap::Resume() {
  console_.Say("Going on with a swap of " + name_ + " that was cut short.");
  resumed_ = true;
  ASSIGN_OR_RETURN(const std::string text, os::ReadFile(folder_ + kJournal, config::kMaxFileBytes));
  ASSIGN_OR_RETURN(journal_, http::ParseJson(text));
  ASSIGN_OR_RETURN(const Json present, FindPlugin(docker_, name_));
  const std::string id = http::Text(present, {"Id"});
  if (id != http::Text(journal_, {"old_id"})) {
    return os::Exists(folder_ + kArchive) ? Install() : absl::OkStatus();
  }
  // The old plugin may have run again since, so what was saved of it is out of date.
  unlink((folder_ + kArchive).c_str());
  return PutBackData(id);
}

absl::Status Swap::CheckUnused(const std::string& id) const {
  const std::string published = host_.plugins_inside + "/" + id + kPropagated + "/";
  std::string user;
  // Containers count too: disabling a plugin takes its mounts off the host, but not from them.
  const auto look = [&](const Json& container) {
    for (const Json& mount : http::Items(container, {"Mounts"})) {
      const std::vector<std::string> names = http::Texts(container, {"Names"});
      if (!http::Text(mount, {"Source"}).starts_with(published)) continue;
      user = "container " + (names.empty() ? http::Text(container, {"Id"}) : names[0].substr(1)) +
             " uses one of its volumes";
    }
  };
  RETURN_IF_ERROR(docker_.List("/containers/json", "", look).status());
  ASSIGN_OR_RETURN(const std::string mount, MountUnder(host_, published));
  if (user.empty() && mount.empty()) return absl::OkStatus();
  if (user.empty()) user = "volume " + mount.substr(published.size()) + " is published here";
  return absl::FailedPreconditionError(absl::StrCat(
      "will not swap ", name_, " while ", user,
      ": first run, on a manager, docker node update --availability drain ", host_.name));
}

absl::Status Swap::Exchange(const Json& old, const Source& installed, const Plugin& next) {
  const std::string id = http::Text(old, {"Id"});
  const bool running = http::Flag(old, {"Enabled"});
  RETURN_IF_ERROR(CheckUnused(id));
  RETURN_IF_ERROR(PlanData(host_.plugins + "/" + id + "/rootfs", installed, next).status());
  journal_ = {{"format", 1},
              {"old_id", id},
              {"enable", running || http::Flag(journal_, {"enable"})},
              {"settings", next.settings.assignments}};
  RETURN_IF_ERROR(os::WriteFile(folder_ + kJournal, http::Dump(journal_)));

  absl::Status saved = running ? DisablePlugin(docker_, name_) : absl::OkStatus();
  if (saved.ok()) saved = Save(id, installed, next);
  if (!saved.ok()) {
    // Nothing is removed yet, so the old plugin can go on.
    unlink((folder_ + kArchive + ".part").c_str());
    if (!PutBackData(id).ok() || !Finish().ok()) return Unfinished(saved);
    return saved;
  }
  RETURN_IF_ERROR(Unfinished(RemovePlugin(docker_, name_)));
  return Unfinished(Install());
}

absl::Status Swap::Save(const std::string& id, const Source& installed, Plugin next) {
  RETURN_IF_ERROR(CheckUnused(id));  // A task may have started meanwhile.
  RETURN_IF_ERROR(AwaitUnmount(host_, id));
  const std::string rootfs = host_.plugins + "/" + id + "/rootfs";
  ASSIGN_OR_RETURN(const DataPlan plan, PlanData(rootfs, installed, next));
  if (next.keeps_files) next.rootfs = Without(plan.moves, next.rootfs);
  journal_["moves"] = plan.moves;
  RETURN_IF_ERROR(os::WriteFile(folder_ + kJournal, http::Dump(journal_)));

  const std::string part = folder_ + kArchive + ".part";
  ASSIGN_OR_RETURN(const os::Descriptor file, os::Open(part, O_WRONLY | O_CREAT | O_TRUNC));
  Progress progress(console_, "Saving " + name_, next.inventory.bytes());
  RETURN_IF_ERROR(tar::WriteArchive(next.Files(progress), [&](std::string_view piece) {
    return os::WriteAll(file.get(), piece, part);
  }));
  if (fsync(file.get()) != 0) return os::Error("cannot write " + part);
  RETURN_IF_ERROR(Move(part, folder_ + kArchive));
  RETURN_IF_ERROR(os::MakeFolders(folder_ + kData));
  for (size_t i = 0; i < plan.moves.size(); ++i) {
    RETURN_IF_ERROR(Move(rootfs + "/" + plan.moves[i], absl::StrCat(folder_, kData, "/", i)));
  }
  if (!plan.data.empty()) {
    console_.Say("Carrying over what the plugin keeps in its own root file system: " +
                 absl::StrJoin(plan.data, ", ") +
                 ". docker plugin rm and upgrade would delete that, so give it a folder of the "
                 "host with --mount for any volumes.");
  }
  const std::string propagated = host_.plugins + "/" + id + kPropagated;
  return os::Exists(propagated) ? Move(propagated, folder_ + kPropagated) : absl::OkStatus();
}

// Any of these steps may have been done before.
absl::Status Swap::Install() const {
  const std::string archive = folder_ + kArchive;
  ASSIGN_OR_RETURN(Json plugin, FindPlugin(docker_, name_));
  if (plugin.is_null()) {
    std::error_code ignored;
    Progress progress(console_, "Creating " + name_,
                      static_cast<int64_t>(std::filesystem::file_size(archive, ignored)));
    RETURN_IF_ERROR(CreatePlugin(docker_, name_, [&](const tar::Sink& sink) {
      return tar::Drain(tar::FileSource(archive), [&](std::string_view piece) {
        progress.Add(std::ssize(piece));
        return sink(piece);
      });
    }));
    ASSIGN_OR_RETURN(plugin, FindPlugin(docker_, name_));
    if (plugin.is_null()) return absl::NotFoundError("Docker does not list " + name_);
  }
  RETURN_IF_ERROR(SetPlugin(docker_, name_, http::Texts(journal_, {"settings"})));
  RETURN_IF_ERROR(PutBackData(http::Text(plugin, {"Id"})));
  // Docker does not wait for the disk, and the archive is the only other copy.
  ASSIGN_OR_RETURN(const os::Descriptor disk, os::Open(folder_, O_RDONLY));
  if (syncfs(disk.get()) != 0) return os::Error("cannot write to " + host_.plugins);
  if (unlink(archive.c_str()) != 0) return os::Error("cannot remove " + archive);
  return absl::OkStatus();
}

absl::Status Swap::PutBackData(const std::string& id) const {
  const std::vector<std::string> moves = http::Texts(journal_, {"moves"});
  for (size_t i = 0; i < moves.size(); ++i) {
    const std::string saved = absl::StrCat(folder_, kData, "/", i);
    std::error_code ignored;
    if (!std::filesystem::exists(std::filesystem::symlink_status(saved, ignored))) continue;
    RETURN_IF_ERROR(Move(saved, host_.plugins + "/" + id + "/rootfs/" + moves[i]));
  }
  if (!os::Exists(folder_ + kPropagated)) return absl::OkStatus();
  return Move(folder_ + kPropagated, host_.plugins + "/" + id + kPropagated);
}

absl::StatusOr<bool> Swap::Finish() {
  ASSIGN_OR_RETURN(const Json plugin, FindPlugin(docker_, name_));
  const bool running = http::Flag(plugin, {"Enabled"});
  const bool enable = http::Flag(journal_, {"enable"});
  if (enable && !running) RETURN_IF_ERROR(EnablePlugin(docker_, name_));
  unlink((folder_ + kJournal).c_str());
  return enable || running;
}

absl::Status Swap::Unfinished(const absl::Status& status) const {
  if (status.ok()) return status;
  return absl::AbortedError(absl::StrCat(base::Why(status), "; nothing is lost (see ", folder_,
                                         "): run the command again"));
}

}  // namespace shim::wrap
