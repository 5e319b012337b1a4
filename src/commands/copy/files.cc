#include "commands/copy/files.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <zlib.h>

#include <filesystem>

#include "commands/copy/protocol.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/descriptor.h"

namespace shim::copy {
namespace {

constexpr int64_t kChunk = 256 << 10;

std::string Shown(const std::string& path) { return path.empty() ? "/" : base::Printable(path); }

// The others belong to the host's security module, or to one kind of file system.
bool IsKept(absl::string_view attribute) {
  const std::string name(attribute);
  return name.starts_with("user.") || name.starts_with("trusted.") ||
         name.starts_with("system.posix_acl_") || name == "security.capability";
}

absl::Status AddAttributes(const std::string& full, File& file) {
  static thread_local std::array<char, XATTR_LIST_MAX> buffer;
  const ssize_t size = llistxattr(full.c_str(), buffer.data(), buffer.size());
  if (size < 0 && errno == ENOTSUP) return absl::OkStatus();
  if (size < 0) return os::Error("cannot read " + Shown(file.path()));
  const std::set<std::string> names =
      absl::StrSplit(absl::string_view(buffer.data(), size), '\0', IsKept);
  for (const std::string& name : names) {
    const ssize_t length = lgetxattr(full.c_str(), name.c_str(), buffer.data(), buffer.size());
    if (length < 0) return os::Error("cannot read " + Shown(file.path()));
    File::Attribute& attribute = *file.add_attributes();
    attribute.set_name(name);
    attribute.set_value(buffer.data(), length);
  }
  return absl::OkStatus();
}

absl::Status WalkBelow(const std::string& root, const std::string& path, const Visitor& visit) {
  struct stat info {};
  if (lstat((root + path).c_str(), &info) != 0) return os::Error("cannot read " + Shown(path));
  if (S_ISSOCK(info.st_mode)) return absl::OkStatus();
  RETURN_IF_ERROR(visit(path, info));
  if (!S_ISDIR(info.st_mode)) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<std::string> names, NamesIn(root + path));
  for (const std::string& name : names) {
    if (!path.empty() || std::ranges::count(kNotData, name) == 0)
      RETURN_IF_ERROR(WalkBelow(root, absl::StrCat(path, "/", name), visit));
  }
  return absl::OkStatus();
}

// CRC-32 without its inversions, so that a hole of any length is one step.
class Checksum {
 public:
  void Add(int64_t offset, std::string_view bytes) {
    if (offset > length_) sum_ = crc32_combine64(sum_, 0, offset - length_);
    if (!bytes.empty())
      sum_ = ~crc32_z(~sum_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    length_ = offset + std::ssize(bytes);
  }
  uint32_t sum() const { return sum_; }

 private:
  uint32_t sum_ = 0;
  int64_t length_ = 0;
};

std::string Difference(const File& wanted, const File& found) {
  const auto same = [](const File::Attribute& one, const File::Attribute& other) {
    return one.name() == other.name() && one.value() == other.value();
  };
  if (wanted.user() != found.user() || wanted.group() != found.group()) return "owner";
  if (wanted.symlink() != found.symlink()) return "link";
  if (S_ISLNK(wanted.mode())) return "";
  if (wanted.mode() != found.mode() || wanted.device() != found.device()) return "mode";
  if (wanted.size() != found.size()) return "size";
  // Not every storage keeps fractions of a second.
  if (wanted.modified_seconds() != found.modified_seconds()) return "time";
  return std::ranges::equal(wanted.attributes(), found.attributes(), same) ? "" : "attributes";
}

}  // namespace

absl::StatusOr<std::vector<std::string>> NamesIn(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    names.push_back(at->path().filename());
  }
  if (error) return os::Error("cannot read " + Shown(folder), error.value());
  std::ranges::sort(names);
  return names;
}

absl::Status Walk(const std::string& root, const Visitor& visit) {
  return WalkBelow(root, "", visit);
}

absl::StatusOr<File> Describe(const std::string& root, const std::string& path) {
  const std::string full = root + path;
  struct stat info {};
  if (lstat(full.c_str(), &info) != 0) return os::Error("cannot read " + Shown(path));
  File file;
  file.set_path(path);
  file.set_mode(info.st_mode);
  file.set_user(info.st_uid);
  file.set_group(info.st_gid);
  file.set_modified_seconds(info.st_mtim.tv_sec);
  file.set_modified_nanoseconds(info.st_mtim.tv_nsec);
  file.set_read_seconds(info.st_atime);
  if (S_ISREG(info.st_mode)) file.set_size(info.st_size);
  if (S_ISCHR(info.st_mode) || S_ISBLK(info.st_mode)) file.set_device(info.st_rdev);
  std::error_code error;
  if (S_ISLNK(info.st_mode)) file.set_symlink(std::filesystem::read_symlink(full, error));
  if (error) return os::Error("cannot read " + Shown(path), error.value());
  RETURN_IF_ERROR(AddAttributes(full, file));
  return file;
}

absl::StatusOr<uint32_t> ReadContent(const std::string& root, const File& file,
                                     const Extents& take) {
  static thread_local std::string buffer(kChunk, '\0');
  const std::string cannot = "cannot read " + Shown(file.path());
  const os::Descriptor in(open((root + file.path()).c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  struct stat info {};
  if (!in.valid() || fstat(in.get(), &info) != 0) return os::Error(cannot);
  // Older NFS shows a hole only as zeros, in a file with too few blocks.
  const bool sparse = info.st_blocks * S_BLKSIZE < info.st_size;
  posix_fadvise(in.get(), 0, 0, POSIX_FADV_DONTNEED);
  Checksum checksum;
  for (int64_t at = 0, hole = 0; at < file.size();) {
    if (at >= hole) {
      at = lseek(in.get(), at, SEEK_DATA);
      if (at < 0 && errno == ENXIO) break;
      hole = at < 0 ? at : lseek(in.get(), at, SEEK_HOLE);
      if (hole < 0) return os::Error(cannot);
    }
    const ssize_t got = pread(in.get(), buffer.data(), std::min(kChunk, hole - at), at);
    if (got < 0) return os::Error(cannot);
    if (got == 0) return absl::DataLossError(Shown(file.path()) + " has changed while it was read");
    const std::string_view bytes(buffer.data(), got);
    if (!sparse || bytes.find_first_not_of('\0') != std::string_view::npos) {
      checksum.Add(at, bytes);
      RETURN_IF_ERROR(take(at, bytes));
    }
    at += got;
  }
  checksum.Add(file.size(), "");
  return checksum.sum();
}

absl::Status Apply(const std::string& root, const File& file) {
  const std::string full = root + file.path();
  const auto cannot = [&](const std::string& what) {
    return os::Error("the target does not keep the " + what + " of " + Shown(file.path()));
  };
  // First, because it clears set-user-ID and capabilities.
  if (lchown(full.c_str(), file.user(), file.group()) != 0) return cannot("owner");
  if (!S_ISLNK(file.mode()) && chmod(full.c_str(), file.mode() & ALLPERMS) != 0)
    return cannot("mode");
  for (const File::Attribute& one : file.attributes()) {
    if (lsetxattr(full.c_str(), one.name().c_str(), one.value().data(), one.value().size(), 0) != 0)
      return cannot("attribute " + base::Printable(one.name()));
  }
  const std::array<timespec, 2> times = {
      {{file.read_seconds(), 0}, {file.modified_seconds(), file.modified_nanoseconds()}}};
  if (utimensat(AT_FDCWD, full.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) != 0)
    return cannot("time");
  return absl::OkStatus();
}

absl::Status Check(const std::string& root, const File& file) {
  ASSIGN_OR_RETURN(const File found, Describe(root, file.path()));
  std::string differs = Difference(file, found);
  if (differs.empty() && S_ISREG(file.mode()) && file.hard_link().empty()) {
    const auto ignore = [](int64_t, std::string_view) { return absl::OkStatus(); };
    ASSIGN_OR_RETURN(const uint32_t checksum, ReadContent(root, file, ignore));
    if (checksum != file.checksum()) differs = "content";
  }
  if (differs.empty()) return absl::OkStatus();
  return absl::DataLossError("the target does not keep the " + differs + " of " +
                             Shown(file.path()));
}

}  // namespace shim::copy
