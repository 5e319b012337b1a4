#include "commands/wrap/swap.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

#include "commands/wrap/readiness.h"
#include "commands/wrap/upgrade.h"
#include "core/model/places.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "proxy/config/document.h"
#include "proxy/sqlite/store.h"

namespace shim::wrap {
namespace {

using core::kPropagated;
constexpr char kJournal[] = "/journal.json";  // There from the first change to the last.
constexpr char kArchive[] = "/plugin.tar";    // The plugin to install.
constexpr char kPrevious[] = "/previous";     // The old root file system, without its data.
constexpr char kLock[] = "/lock";
constexpr char kData[] = "/data";  // What moves to the new plugin, numbered as in the journal.

constexpr int kJournalFormat = 2;
// A journal's phases. The first is undone after a crash, and the others are carried on.
constexpr char kSaving[] = "saving";
constexpr char kInstalling[] = "installing";
constexpr char kInstalled[] = "installed";
constexpr char kRestoring[] = "restoring";

std::string FolderOf(const Host& host, const std::string& name) {
  return host.plugins + "/csi-shim-swap-" + http::Escape(name);
}

void RemoveAll(const std::string& path) {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

bool IsPresent(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

absl::Status MoveIfPresent(const std::string& from, const std::string& to) {
  if (!IsPresent(from)) return absl::OkStatus();
  if (rename(from.c_str(), to.c_str()) != 0) return os::Error("cannot move " + from + " to " + to);
  RETURN_IF_ERROR(os::SyncFolder(os::Parent(to)));
  return os::SyncFolder(os::Parent(from));
}

}  // namespace

Swap::Swap(const docker::Client& docker, Host host, std::string name, const Console& console)
    : docker_(docker),
      host_(std::move(host)),
      name_(std::move(name)),
      console_(console),
      folder_(FolderOf(host_, name_)) {}

Swap::~Swap() {
  if (lock_.valid() && !os::Exists(folder_ + kJournal) && !os::Exists(folder_ + kPropagated) &&
      os::List(folder_ + kData).empty())
    RemoveAll(folder_);
}

bool Swap::IsUnfinished(const Host& host, const std::string& name) {
  return os::Exists(FolderOf(host, name) + kJournal);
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
  if (IsUnfinished(host, name)) RETURN_IF_ERROR(swap.Unfinished(swap.Resume()));
  return swap;
}

absl::Status Swap::Note(const Json& changes) {
  journal_.update(changes);
  return os::WriteFile(folder_ + kJournal, http::Dump(journal_));
}

absl::Status Swap::Resume() {
  console_.Say("Going on with a swap of " + name_ + " that was cut short.");
  resumed_ = true;
  ASSIGN_OR_RETURN(const std::string text, os::ReadFile(folder_ + kJournal, config::kMaxFileBytes));
  ASSIGN_OR_RETURN(journal_, http::ParseJson(text));
  ASSIGN_OR_RETURN(const Json present, FindPlugin(docker_, name_));
  const int64_t format = http::Number(journal_, {"format"});
  if (format < 1 || format > kJournalFormat)
    return absl::FailedPreconditionError("a newer csi-shim began this swap, and has to finish it");
  recreated_ = http::Text(present, {"Id"}) != http::Text(journal_, {"old_id"});
  if (format == 1) {  // It had no phases, and always removed the plugin.
    journal_["phase"] = !recreated_                      ? kSaving
                        : os::Exists(folder_ + kArchive) ? kInstalling
                                                         : kInstalled;
  }
  const std::string phase = http::Text(journal_, {"phase"});
  if (phase == kRestoring) return Restore();
  return phase == kInstalling ? Install() : PutBackData();
}

absl::Status Swap::Exchange(const Json& old, const Source& installed, const Plugin& next) {
  const std::string id = http::Text(old, {"Id"});
  RETURN_IF_ERROR(CheckUnused(docker_, host_, old));
  RETURN_IF_ERROR(PlanData(HomeOf(id) + "/rootfs", installed, next).status());
  const std::string obstacle = UpgradeObstacle(installed.config, next.config);
  if (!obstacle.empty()) console_.Say("The plugin is removed and created anew: " + obstacle + ".");
  Json previous = installed.config;
  const KeptSettings previous_settings = KeepSettings(installed.settings, previous);
  RemoveAll(folder_ + kPrevious);
  const Json earlier = std::exchange(journal_, Json::object());
  RETURN_IF_ERROR(
      Note({{"format", kJournalFormat},
            {"phase", kSaving},
            {"old_id", id},
            {"upgrade", obstacle.empty()},
            {"enable", http::Flag(old, {"Enabled"}) || http::Flag(earlier, {"enable"})},
            {"answered", http::Flag(earlier, {"answered"}) || AskPlugin(host_, old).ok()},
            {"settings", next.settings.assignments},
            {"previous", {{"config", previous}, {"settings", previous_settings.assignments}}}}));

  absl::Status saved = Save(old, installed, next);
  if (saved.ok()) return Unfinished(Install());
  // Nothing is removed yet, so the old plugin can go on.
  if (!PutBackData().ok() || !Finish().ok()) return Unfinished(saved);
  return saved;
}

absl::Status Swap::Stop(const Json& plugin) const {
  if (http::Flag(plugin, {"Enabled"})) {
    RETURN_IF_ERROR(CheckUnused(docker_, host_, plugin));
    RETURN_IF_ERROR(DisablePlugin(docker_, name_));
  }
  RETURN_IF_ERROR(CheckUnused(docker_, host_, plugin));  // A task may have started meanwhile.
  return AwaitUnmount(host_, http::Text(plugin, {"Id"}));
}

absl::Status Swap::Save(const Json& old, const Source& installed, Plugin next) {
  RETURN_IF_ERROR(Stop(old));
  const std::string id = http::Text(old, {"Id"});
  ASSIGN_OR_RETURN(const DataPlan plan, PlanData(HomeOf(id) + "/rootfs", installed, next));
  if (next.keeps_files) next.rootfs = Without(plan.moves, next.rootfs);
  RETURN_IF_ERROR(Note({{"moves", plan.moves}, {"same_files", next.keeps_files}}));
  RETURN_IF_ERROR(SaveArchive(next));
  // A ledger from an earlier time with the shim has missed all calls since.
  if (!installed.contents.ShimFile(kRecipeFile))
    sqlite::MarkBehind(HomeOf(id) + kPropagated + core::kStateFolder);
  RETURN_IF_ERROR(SetDataAside(id));
  if (!plan.data.empty()) {
    console_.Say("Carrying over what the plugin keeps in its own root file system: " +
                 absl::StrJoin(plan.data, ", ") +
                 ". docker plugin rm and upgrade would delete that, so give it a folder of the "
                 "host with --mount for any volumes.");
  }
  return Note({{"phase", kInstalling}});
}

absl::Status Swap::SaveArchive(const Plugin& plugin) const {
  const std::string archive = folder_ + kArchive;
  ASSIGN_OR_RETURN(const os::Descriptor file, os::Open(archive, O_WRONLY | O_CREAT | O_TRUNC));
  Progress progress(console_, "Saving " + name_, plugin.contents.bytes());
  absl::Status status = tar::WriteArchive(plugin.Files(progress), [&](std::string_view piece) {
    return os::WriteAll(file.get(), piece, archive);
  });
  if (status.ok() && fsync(file.get()) != 0) status = os::Error("cannot write " + archive);
  if (!status.ok()) unlink(archive.c_str());  // The disk may be full.
  return status;
}

absl::Status Swap::SetDataAside(const std::string& id) const {
  RETURN_IF_ERROR(os::MakeFolders(folder_ + kData));
  const std::vector<std::string> moves = http::Texts(journal_, {"moves"});
  for (size_t i = 0; i < moves.size(); ++i) {
    // If it is aside already, a file in its place is one that a new version came with.
    if (const std::string aside = absl::StrCat(folder_, kData, "/", i); !IsPresent(aside))
      RETURN_IF_ERROR(MoveIfPresent(HomeOf(id) + "/rootfs/" + moves[i], aside));
  }
  if (http::Flag(journal_, {"upgrade"})) return absl::OkStatus();
  return MoveIfPresent(HomeOf(id) + kPropagated, folder_ + kPropagated);
}

// Any of these steps may have been done before.
absl::Status Swap::Install() {
  ASSIGN_OR_RETURN(const Json plugin, FindPlugin(docker_, name_));
  if (http::Text(plugin, {"Id"}) == http::Text(journal_, {"old_id"})) {
    RETURN_IF_ERROR(Stop(plugin));
    RETURN_IF_ERROR(KeepPrevious(http::Text(plugin, {"Id"})));
  }
  const bool upgrade = http::Flag(journal_, {"upgrade"}) && !plugin.is_null();
  const absl::Status installed = upgrade ? Upgrade(plugin) : Recreate(plugin);
  if (!installed.ok()) return upgrade ? RollBack(installed) : installed;
  // Docker does not wait for the disk, and the archive is the only other copy.
  ASSIGN_OR_RETURN(const os::Descriptor disk, os::Open(folder_, O_RDONLY));
  if (syncfs(disk.get()) != 0) return os::Error("cannot write to " + host_.plugins);
  RETURN_IF_ERROR(Note({{"phase", kInstalled}}));
  unlink((folder_ + kArchive).c_str());
  return PutBackData();
}

absl::Status Swap::KeepPrevious(const std::string& id) const {
  const std::string rootfs = HomeOf(id) + "/rootfs";
  if (!os::Exists(folder_ + kPrevious)) RETURN_IF_ERROR(MoveIfPresent(rootfs, folder_ + kPrevious));
  // An upgrade needs the one, and fails on the other, which it leaves if dockerd is killed.
  RemoveAll(rootfs + "-old");
  return os::MakeFolders(rootfs);
}

absl::Status Swap::Upgrade(const Json& plugin) const {
  const tar::Tree files = [this](const tar::Visitor& visit) {
    return tar::ReadArchive(tar::FileSource(folder_ + kArchive), visit);
  };
  return UpgradePlugin(docker_, host_, plugin, files, http::Texts(journal_, {"settings"}));
}

absl::Status Swap::Recreate(const Json& plugin) {
  recreated_ = true;
  const bool old = http::Text(plugin, {"Id"}) == http::Text(journal_, {"old_id"});
  if (old) RETURN_IF_ERROR(RemovePlugin(docker_, name_));
  if (old || plugin.is_null()) {
    const std::string archive = folder_ + kArchive;
    std::error_code ignored;
    Progress progress(console_, "Creating " + name_,
                      static_cast<int64_t>(std::filesystem::file_size(archive, ignored)));
    RETURN_IF_ERROR(CreatePlugin(docker_, name_, [&](const tar::Sink& sink) {
      return tar::Drain(tar::FileSource(archive), [&](std::string_view piece) {
        progress.Add(std::ssize(piece));
        return sink(piece);
      });
    }));
  }
  return SetPlugin(docker_, name_, http::Texts(journal_, {"settings"}));
}

absl::Status Swap::PutBackData() const {
  ASSIGN_OR_RETURN(const Json plugin, FindPlugin(docker_, name_));
  if (plugin.is_null()) return absl::NotFoundError("Docker does not list " + name_);
  const std::string home = HomeOf(http::Text(plugin, {"Id"}));
  if (http::Text(journal_, {"phase"}) == kSaving)
    RETURN_IF_ERROR(MoveIfPresent(folder_ + kPrevious, home + "/rootfs"));
  const std::vector<std::string> moves = http::Texts(journal_, {"moves"});
  for (size_t i = 0; i < moves.size(); ++i) {
    RETURN_IF_ERROR(
        MoveIfPresent(absl::StrCat(folder_, kData, "/", i), home + "/rootfs/" + moves[i]));
  }
  return MoveIfPresent(folder_ + kPropagated, home + kPropagated);
}

absl::Status Swap::Start() const {
  ASSIGN_OR_RETURN(const Json plugin, FindPlugin(docker_, name_));
  if (!http::Flag(plugin, {"Enabled"})) RETURN_IF_ERROR(EnablePlugin(docker_, name_));
  return http::Flag(journal_, {"answered"}) ? AwaitPlugin(host_, plugin) : absl::OkStatus();
}

absl::StatusOr<bool> Swap::Enable() {
  ASSIGN_OR_RETURN(const Json plugin, FindPlugin(docker_, name_));
  const bool enable = http::Flag(journal_, {"enable"});
  if (const absl::Status started = enable ? Start() : absl::OkStatus(); !started.ok())
    return RollBack(absl::UnknownError(base::Why(started) + " (dockerd's log has its output)"));
  return enable || http::Flag(plugin, {"Enabled"});
}

void Swap::Commit() const {
  unlink((folder_ + kJournal).c_str());
  if (http::Text(journal_, {"phase"}) == kInstalled && !recreated_)
    PruneLayers(docker_).IgnoreError();
}

absl::StatusOr<bool> Swap::Finish() {
  absl::StatusOr<bool> enabled = Enable();
  if (enabled.ok()) Commit();
  return enabled;
}

bool Swap::CanRollBack() const {
  return !http::At(journal_, {"previous"}).is_null() && os::Exists(folder_ + kPrevious);
}

absl::Status Swap::RollBack(const absl::Status& failure) {
  if (!CanRollBack()) return failure;
  absl::Status restored = Restore();
  if (restored.ok()) restored = Finish().status();
  if (restored.ok()) return base::Within("the old plugin is back", failure);
  return Unfinished(
      base::Within(base::Why(failure) + "; nor could the old plugin be put back", restored));
}

absl::Status Swap::Restore() {
  ASSIGN_OR_RETURN(const Json plugin, FindPlugin(docker_, name_));
  if (plugin.is_null()) return absl::NotFoundError("Docker does not list " + name_);
  const std::string id = http::Text(plugin, {"Id"});
  const Json previous = http::At(journal_, {"previous"});
  if (os::List(HomeOf(id) + "/rootfs").empty()) {  // Docker has not changed the plugin.
    RETURN_IF_ERROR(Note({{"phase", kSaving}, {"previous", nullptr}}));
    return PutBackData();
  }
  RETURN_IF_ERROR(Stop(plugin));
  if (http::Text(journal_, {"phase"}) == kInstalled) RETURN_IF_ERROR(NoteNewData(plugin));
  RETURN_IF_ERROR(Note({{"phase", kRestoring}}));
  RETURN_IF_ERROR(SetDataAside(id));
  RETURN_IF_ERROR(SaveArchive(
      {.config = http::At(previous, {"config"}), .rootfs = PreviousFiles(id), .keeps_shim = true}));
  RETURN_IF_ERROR(Note({{"phase", kInstalling},
                        {"old_id", id},
                        {"settings", http::At(previous, {"settings"})},
                        {"previous", nullptr}}));
  return Install();
}

// The new plugin has run, and what it has written goes back with the rest.
absl::Status Swap::NoteNewData(const Json& plugin) {
  if (http::Flag(journal_, {"same_files"})) return Note({{"restore_shim_only", true}});
  const std::string id = http::Text(plugin, {"Id"});
  ASSIGN_OR_RETURN(const Source installed, ReadInstalled(host_, plugin, Files::kAsTheyAre));
  Plugin previous{.config = http::At(journal_, {"previous", "config"})};
  ASSIGN_OR_RETURN(previous.contents, Contents::Of(PreviousFiles(id)));
  ASSIGN_OR_RETURN(const DataPlan plan, PlanData(HomeOf(id) + "/rootfs", installed, previous));
  std::vector<std::string> moves = http::Texts(journal_, {"moves"});
  for (const std::string& path : plan.moves) {
    if (std::ranges::count(moves, path) == 0) moves.push_back(path);
  }
  return Note({{"moves", moves}});
}

tar::Tree Swap::PreviousFiles(const std::string& id) const {
  return [this, id](const tar::Visitor& visit) -> absl::Status {
    if (!http::Flag(journal_, {"restore_shim_only"}))
      return tar::ReadFolder(folder_ + kPrevious, visit);
    const auto read = [&](const std::string& rootfs, bool shim) {
      return tar::ReadFolder(rootfs, [&](const tar::Entry& entry, const tar::Source& content) {
        return IsInShimFolder(entry.path) == shim ? visit(entry, content) : absl::OkStatus();
      });
    };
    RETURN_IF_ERROR(read(HomeOf(id) + "/rootfs", /*shim=*/false));
    return read(folder_ + kPrevious, /*shim=*/true);
  };
}

absl::Status Swap::Unfinished(const absl::Status& status) const {
  if (status.ok() || absl::IsAborted(status) || !IsUnfinished(host_, name_)) return status;
  return absl::AbortedError(absl::StrCat(base::Why(status), "; nothing is lost (see ", folder_,
                                         "): run the command again"));
}

}  // namespace shim::wrap
