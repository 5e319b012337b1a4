#include "lib/os/file.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "lib/base/status.h"

namespace shim::os {
namespace {

absl::Status Replace(const std::string& path, std::string_view contents, mode_t mode, bool sync) {
  std::string draft = path + ".XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file.valid()) return Error("cannot write " + path);
  absl::Status status = WriteAll(file.get(), contents, path);
  if (status.ok() && (fchmod(file.get(), mode) != 0 || (sync && fsync(file.get()) != 0) ||
                      rename(draft.c_str(), path.c_str()) != 0)) {
    status = Error("cannot write " + path);
  }
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

// These locks belong to the open file, as flock's do, and can also be asked about.
absl::StatusOr<Descriptor> TakeLock(const std::string& path, int command) {
  ASSIGN_OR_RETURN(Descriptor file, Open(path, O_RDWR | O_CREAT));
  struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  if (TEMP_FAILURE_RETRY(fcntl(file.get(), command, &whole)) == 0) return file;
  if (errno != EAGAIN && errno != EACCES) return Error("cannot lock " + path);
  return absl::UnavailableError("another process holds " + path);
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit) {
  ASSIGN_OR_RETURN(const Descriptor file, Open(path, O_RDONLY));
  std::string contents;
  std::array<char, 16384> block;
  while (true) {
    const ssize_t got = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()));
    if (got < 0) return Error("cannot read " + path);
    if (got == 0) return contents;
    if (contents.size() + got > limit) {
      return absl::OutOfRangeError(path + " is larger than " + std::to_string(limit) + " bytes");
    }
    contents.append(block.data(), got);
  }
}

absl::Status WriteFile(const std::string& path, std::string_view contents, mode_t mode) {
  RETURN_IF_ERROR(Replace(path, contents, mode, true));
  return SyncFolder(Parent(path));
}

absl::Status ReplaceFile(const std::string& path, std::string_view contents, mode_t mode) {
  return Replace(path, contents, mode, false);
}

absl::Status MakeFolders(const std::string& path, mode_t mode) {
  int error = mkdir(path.c_str(), mode) == 0 ? 0 : errno;
  if (error == ENOENT && !path.empty() && Parent(path) != path) {
    RETURN_IF_ERROR(MakeFolders(Parent(path), mode));
    error = mkdir(path.c_str(), mode) == 0 ? 0 : errno;
  }
  std::error_code ignored;
  if (error == 0 || std::filesystem::is_directory(path, ignored)) return absl::OkStatus();
  return Error("cannot create the folder " + path, error == EEXIST ? ENOTDIR : error);
}

absl::Status SyncFolder(const std::string& path) {
  ASSIGN_OR_RETURN(const Descriptor folder, Open(path, O_RDONLY | O_DIRECTORY));
  // Some file systems cannot sync a folder.
  if (fsync(folder.get()) != 0 && errno != EINVAL) return Error("cannot sync " + path);
  return absl::OkStatus();
}

std::vector<std::string> List(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::string Parent(const std::string& path) {
  const size_t slash = path.rfind('/', path.find_last_not_of('/'));
  if (slash == std::string::npos) return ".";
  const size_t last = path.find_last_not_of('/', slash);
  return last == std::string::npos ? "/" : path.substr(0, last + 1);
}

std::string CleanPath(const std::string& path) {
  if (!path.starts_with('/')) return path;
  std::string clean;
  for (const absl::string_view part : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    if (part != ".") clean.append("/").append(part.data(), part.size());
  }
  return clean.empty() ? "/" : clean;
}

bool IsWithin(const std::string& path, const std::string& folder) {
  return folder == "/" || (path + "/").starts_with(folder + "/");
}

absl::StatusOr<Descriptor> TryLock(const std::string& path) { return TakeLock(path, F_OFD_SETLK); }

absl::StatusOr<Descriptor> Lock(const std::string& path) { return TakeLock(path, F_OFD_SETLKW); }

bool IsLocked(const std::string& path) {
  const absl::StatusOr<Descriptor> file = Open(path, O_RDONLY);
  struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
  return file.ok() && fcntl(file->get(), F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

absl::StatusOr<TemporaryFolder> TemporaryFolder::Make(const std::string& parent) {
  std::string path = parent + "/csi-shim-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) return Error("cannot create a folder in " + parent);
  return TemporaryFolder(path);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

}  // namespace shim::os
