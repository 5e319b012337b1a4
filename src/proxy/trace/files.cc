#include "proxy/trace/files.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::trace {
namespace {

constexpr int kMostGenerations = 10000;

bool EndsMidLine(int fd, int64_t size) {
  char last = '\n';
  return size > 0 && pread(fd, &last, 1, size - 1) == 1 && last != '\n';
}

}  // namespace

std::string Generation(const std::string& path, int age) {
  return age == 0 ? path : absl::StrCat(path, ".", age);
}

int OldestGeneration(const std::string& path) {
  const std::string stem = path.substr(path.rfind('/') + 1) + ".";
  int oldest = 0;
  for (const std::string& name : os::List(os::Parent(path))) {
    int age = 0;
    if (name.starts_with(stem) && absl::SimpleAtoi(name.substr(stem.size()), &age) &&
        age <= kMostGenerations) {
      oldest = std::max(oldest, age);
    }
  }
  return oldest;
}

bool IsSameFile(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

absl::Status Files::Append(std::vector<std::string>& lines) {
  while (!lines.empty()) {
    absl::Status status = AppendSome(lines);
    if (file_.valid()) flock(file_.get(), LOCK_UN);
    if (status.ok()) continue;
    file_.Close();
    return status;
  }
  return absl::OkStatus();
}

absl::Status Files::AppendSome(std::vector<std::string>& lines) {
  ASSIGN_OR_RETURN(const std::optional<int64_t> size, LockCurrent());
  std::string bytes = size && EndsMidLine(file_.get(), *size) ? "\n" : "";
  auto next = lines.begin();
  for (; next != lines.end(); ++next) {
    const int64_t used = size.value_or(0) + static_cast<int64_t>(bytes.size());
    if (size && used > 0 && used + static_cast<int64_t>(next->size()) > options_.file_bytes) break;
    bytes += *next;
  }
  if (next == lines.begin()) return Rotate();
  if (absl::Status status = os::WriteAll(file_.get(), bytes, options_.path); !status.ok()) {
    // Leave no half line on a full disk. If that fails too, the next line starts afresh.
    if (size) std::ignore = ftruncate(file_.get(), *size);
    return status;
  }
  lines.erase(lines.begin(), next);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<int64_t>> Files::LockCurrent() {
  while (true) {
    if (!file_.valid()) {
      RETURN_IF_ERROR(os::MakeFolders(os::Parent(options_.path)));
      ASSIGN_OR_RETURN(file_, os::Open(options_.path, O_RDWR | O_APPEND | O_CREAT));
    }
    struct stat named = {};
    if (lstat(options_.path.c_str(), &named) == 0 && !S_ISREG(named.st_mode)) return std::nullopt;
    flock(file_.get(), LOCK_EX);
    struct stat held = {};
    if (fstat(file_.get(), &held) != 0) return os::Error("cannot write " + options_.path);
    if (lstat(options_.path.c_str(), &named) == 0 && IsSameFile(named, held)) return held.st_size;
    file_.Close();  // Another shim rotated it, or somebody removed it.
  }
}

absl::Status Files::Rotate() {
  const std::string& path = options_.path;
  for (int age = OldestGeneration(path); age >= 0; --age) {
    const std::string from = Generation(path, age);
    const int result = age + 1 >= options_.files
                           ? unlink(from.c_str())
                           : rename(from.c_str(), Generation(path, age + 1).c_str());
    if (result != 0 && errno != ENOENT) return os::Error("cannot rotate " + from);
  }
  file_.Close();
  return absl::OkStatus();
}

}  // namespace shim::trace
