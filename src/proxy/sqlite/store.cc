#include "proxy/sqlite/store.h"

#include <absl/random/random.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "proxy/sqlite/format.h"
#include "proxy/sqlite/storage.h"

namespace shim::sqlite {
namespace {

// NORMAL syncs only around checkpoints, which leaves it to each write whether to wait for the disk.
constexpr const char* kPragmas = R"(
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA wal_autocheckpoint = 1000;
PRAGMA journal_size_limit = 5000000;
PRAGMA cache_size = -512;
PRAGMA temp_store = MEMORY;
PRAGMA secure_delete = ON;
)";

// It exists while no write is missing. Removing a file is the one thing that a full disk allows.
std::string MarkerIn(const std::string& state_dir) { return state_dir + "/ledger.complete"; }

// Each stands for a process that has let calls pass, and could neither write them nor fail to.
constexpr char kGapPrefix[] = "ledger.gap-";

std::vector<std::string> GapsIn(const std::string& state_dir) {
  std::vector<std::string> gaps;
  for (const std::string& name : os::List(state_dir)) {
    if (name.starts_with(kGapPrefix)) gaps.push_back(absl::StrCat(state_dir, "/", name));
  }
  return gaps;
}

absl::Status RefuseNewer(const std::string& path, int64_t format) {
  if (format <= kFormat) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the ledger ", path, " has format ", format, ", and this csi-shim knows only ",
                   kFormat, ": run the newer csi-shim that wrote it, or move the file away"));
}

}  // namespace

std::string PathIn(const std::string& state_dir) { return state_dir + "/ledger.db"; }

void MarkBehind(const std::string& state_dir) { unlink(MarkerIn(state_dir).c_str()); }

absl::Status CheckFormat(const std::string& state_dir) {
  const auto database = Database::Open(PathIn(state_dir), Database::Use::kRead);
  return RefuseNewer(PathIn(state_dir), database.ok() ? FormatOf(**database).value_or(0) : 0);
}

absl::StatusOr<core::Records> Read(const std::string& state_dir) {
  const std::string path = PathIn(state_dir);
  if (access(path.c_str(), R_OK) != 0) return os::Error("cannot read " + path);
  ASSIGN_OR_RETURN(const auto database, Database::Open(path, Database::Use::kRead));
  ASSIGN_OR_RETURN(const int64_t format, FormatOf(*database));
  RETURN_IF_ERROR(RefuseNewer(path, format));
  ASSIGN_OR_RETURN(core::Records records, format == 0 ? core::Records() : Load(*database));
  records.behind = format == 0 || !os::Exists(MarkerIn(state_dir)) || !GapsIn(state_dir).empty();
  return records;
}

Store::Store(std::string state_dir)
    : folder_(std::move(state_dir)),
      path_(PathIn(folder_)),
      gap_(absl::StrCat(folder_, "/", kGapPrefix,
                        absl::Hex(absl::Uniform<uint64_t>(absl::BitGen())))) {}

void Store::SetGap(bool gap) const {
  if (!gap) {
    unlink(gap_.c_str());
  } else if (os::Open(gap_, O_WRONLY | O_CREAT).ok()) {
    os::SyncFolder(folder_).IgnoreError();
  }
}

absl::StatusOr<core::Records> Store::Open() {
  absl::StatusOr<core::Records> records = Start();
  if (absl::IsDataLoss(records.status())) {
    RETURN_IF_ERROR(SetAside(records.status()));
    records = Start();
  }
  if (!records.ok()) return Fail(records.status());
  return records;
}

absl::StatusOr<core::Records> Store::Start() {
  ASSIGN_OR_RETURN(const bool is_new, Connect());
  if (is_new && news_.empty()) MarkComplete();
  ASSIGN_OR_RETURN(core::Records records, Load(*database_));
  others_gaps_ = GapsIn(folder_);
  std::erase(others_gaps_, gap_);
  complete_ = os::Exists(MarkerIn(folder_)) && others_gaps_.empty();
  records.behind = !complete_;
  return records;
}

absl::Status Store::Write(const core::Changes& changes) {
  absl::Status status = Apply(changes);
  if (status.ok()) return status;
  // There is nothing to set aside, but the core must still write all that it knows.
  if (absl::IsAborted(status)) return absl::DataLossError(status.message());
  if (!absl::IsDataLoss(status)) return Fail(status);
  RETURN_IF_ERROR(SetAside(status));
  // If the new ledger cannot be made now, the next write finds it missing.
  if (const absl::Status made = Connect().status(); !made.ok()) Fail(made).IgnoreError();
  return status;
}

absl::Status Store::Apply(const core::Changes& changes) {
  if (database_ && database_->HasMoved()) {
    Fail(absl::OkStatus()).IgnoreError();
    lock_.Close();  // Its file may be gone as well.
    if (os::Exists(path_)) return absl::DataLossError(path_ + " was replaced while in use");
  }
  if (!database_) {
    ASSIGN_OR_RETURN(const bool is_new, Connect());
    if (is_new) {
      news_.push_back("the ledger " + path_ + " was missing, and is written anew from memory");
      return absl::AbortedError(news_.back());
    }
  }
  RETURN_IF_ERROR(Commit(*database_, changes));
  // The marker must not reach the disk before the write that it vouches for.
  if (changes.sync || !complete_) RETURN_IF_ERROR(database_->SyncLog());
  if (!complete_) MarkComplete();
  for (const std::string& gap : std::exchange(others_gaps_, {})) unlink(gap.c_str());
  return absl::OkStatus();
}

absl::StatusOr<bool> Store::Connect() {
  database_.reset();
  RETURN_IF_ERROR(os::MakeFolders(folder_));
  if (!lock_.valid()) {
    absl::StatusOr<os::Descriptor> lock = os::TryLock(folder_ + "/ledger.lock");
    if (absl::IsUnavailable(lock.status())) {
      return absl::UnavailableError("another shim holds the ledger " + path_);
    }
    ASSIGN_OR_RETURN(lock_, std::move(lock));
  }
  RETURN_IF_ERROR(CheckFormat(folder_));

  // SQLite would take an emptied file for a new one, and delete its log.
  struct stat facts = {};
  if (stat(path_.c_str(), &facts) == 0 && facts.st_size == 0 && os::Exists(MarkerIn(folder_))) {
    return absl::DataLossError(path_ + " is empty");
  }
  // Made here for its mode, which the log inherits.
  RETURN_IF_ERROR(os::Open(path_, O_RDWR | O_CREAT).status());
  ASSIGN_OR_RETURN(database_, Database::Open(path_, Database::Use::kWrite));
  ASSIGN_OR_RETURN(const int64_t format, FormatOf(*database_));
  RETURN_IF_ERROR(RefuseNewer(path_, format));
  RETURN_IF_ERROR(database_->Script(kPragmas));
  if (format != 0) return false;
  RETURN_IF_ERROR(CreateTables(*database_));
  RETURN_IF_ERROR(Scrub());
  return true;
}

absl::Status Store::Scrub() {
  return database_ ? database_->Script("PRAGMA wal_checkpoint(TRUNCATE)") : absl::OkStatus();
}

// A connection that failed may be stuck read-only, so the next attempt makes a new one.
absl::Status Store::Fail(const absl::Status& error) {
  if (database_) database_->LeaveAsItIs();
  database_.reset();
  complete_ = false;
  if (lock_.valid() && CheckFormat(folder_).ok() && unlink(MarkerIn(folder_).c_str()) == 0) {
    os::SyncFolder(folder_).IgnoreError();
  }
  return error;
}

absl::Status Store::SetAside(const absl::Status& damage) {
  Fail(damage).IgnoreError();
  const std::string stem =
      path_ + absl::FormatTime(".damaged-%Y%m%dT%H%M%SZ", absl::Now(), absl::UTCTimeZone());
  std::string aside = stem;
  for (int n = 2; os::Exists(aside); ++n) aside = absl::StrCat(stem, "-", n);
  for (const char* suffix : {"-wal", ""}) {
    if (rename((path_ + suffix).c_str(), (aside + suffix).c_str()) != 0 && errno != ENOENT) {
      return os::Error("cannot set aside the damaged ledger " + path_);
    }
  }
  unlink((path_ + "-shm").c_str());  // Only an index of the log.
  news_.push_back("the ledger was damaged (" + base::Why(damage) + ") and is set aside as " +
                  aside);
  return absl::OkStatus();
}

void Store::MarkComplete() { complete_ = os::Open(MarkerIn(folder_), O_WRONLY | O_CREAT).ok(); }

}  // namespace shim::sqlite
