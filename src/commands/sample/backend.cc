#include "commands/sample/backend.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace shim::sample {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Attachment, device, single_node)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Use, node, path, boot_id, read_only)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Disk, id, name, capacity, source, created,
                                                attachments, stages, publishes, file_system, grown)

namespace {

constexpr size_t kLargestRecord = 16 << 20;

std::string Word(Backend::Kind kind) {
  return kind == Backend::Kind::kVolume ? "volume" : "snapshot";
}

// A file name for any text.
std::string Hashed(const std::string& text) {
  return absl::StrCat(absl::Hex(std::hash<std::string>()(text)));
}

std::string Line(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

nlohmann::json Begun(const Visit& visit) {
  return {{"method", visit.method},   {"node", visit.node},
          {"name", visit.name},       {"volume_id", visit.volume_id},
          {"node_id", visit.node_id}, {"path", visit.path},
          {"fs_type", visit.fs_type}, {"mount_flags", visit.mount_flags},
          {"keys", visit.keys},       {"start", absl::ToUnixMicros(visit.start)}};
}

void AppendTo(const std::string& path, const nlohmann::json& value) {
  const auto file = os::Open(path, O_WRONLY | O_APPEND | O_CREAT, 0644);
  if (file.ok()) os::WriteAll(file->get(), Line(value), path).IgnoreError();
}

}  // namespace

absl::Status Backend::Prepare() const {
  for (const char* folder : {"volumes", "snapshots", "state/volumes", "state/snapshots",
                             "state/names", "state/devices", "state/alive", "state/counters"}) {
    RETURN_IF_ERROR(os::MakeFolders(root_ + "/" + folder, 0755));
  }
  return absl::OkStatus();
}

absl::StatusOr<os::Descriptor> Backend::Lock() const { return os::Lock(root_ + "/state/lock"); }

std::string Backend::Folder(Kind kind, const std::string& id) const {
  return absl::StrCat(root_, "/", Word(kind), "s/", id);
}

std::string Backend::Record(Kind kind, const std::string& id) const {
  return absl::StrCat(root_, "/state/", Word(kind), "s/", id, ".json");
}

std::string Backend::NameFile(Kind kind, const std::string& name) const {
  return root_ + "/state/names/" + Hashed(Word(kind) + name);
}

std::vector<std::string> Backend::Ids(Kind kind) const { return os::List(Folder(kind, "")); }

absl::StatusOr<Disk> Backend::Find(Kind kind, const std::string& id) const {
  if (id.empty()) return absl::InvalidArgumentError("the " + Word(kind) + "'s ID is missing");
  if (id.starts_with('.') || id.find('/') != std::string::npos ||
      id.find('\0') != std::string::npos || !os::Exists(Folder(kind, id))) {
    return absl::NotFoundError("there is no " + Word(kind) + " " + id);
  }
  const absl::StatusOr<std::string> text = os::ReadFile(Record(kind, id), kLargestRecord);
  if (absl::IsNotFound(text.status())) return Disk{.id = id, .name = id};
  RETURN_IF_ERROR(text.status());
  try {
    return nlohmann::json::parse(*text).get<Disk>();
  } catch (const nlohmann::json::exception& error) {
    return absl::InternalError(Record(kind, id) + ": " + error.what());
  }
}

absl::StatusOr<Disk> Backend::FindNamed(Kind kind, const std::string& name) const {
  ASSIGN_OR_RETURN(const std::string id, os::ReadFile(NameFile(kind, name), kLargestRecord));
  return Find(kind, id);
}

absl::Status Backend::Create(Kind kind, Disk& disk, const std::string& from) const {
  do {
    ASSIGN_OR_RETURN(const int64_t number, Count(Word(kind)));
    disk.id = absl::StrCat(kind == Kind::kVolume ? "vol-" : "snap-", number);
  } while (os::Exists(Folder(kind, disk.id)));
  disk.created = absl::ToUnixSeconds(absl::Now());
  // The folder comes last, because the volume exists from then on.
  RETURN_IF_ERROR(Save(kind, disk));
  RETURN_IF_ERROR(os::ReplaceFile(NameFile(kind, disk.name), disk.id));
  if (from.empty()) return os::MakeFolders(Folder(kind, disk.id), 0755);
  using Copy = std::filesystem::copy_options;
  std::error_code error;
  std::filesystem::copy(from, Folder(kind, disk.id), Copy::recursive | Copy::copy_symlinks, error);
  if (!error) return absl::OkStatus();
  Delete(kind, disk).IgnoreError();
  return os::Error("cannot copy " + from, error.value());
}

absl::Status Backend::MergeInto(const Disk& volume, const std::string& other) const {
  using Copy = std::filesystem::copy_options;
  const std::string own = Folder(Kind::kVolume, volume.id);
  try {
    std::filesystem::copy(own, Folder(Kind::kVolume, other),
                          Copy::recursive | Copy::skip_symlinks | Copy::overwrite_existing);
    std::filesystem::remove_all(own);
    std::filesystem::create_directory_symlink(other, own);
  } catch (const std::filesystem::filesystem_error& error) {
    return absl::InternalError(error.what());
  }
  return absl::OkStatus();
}

absl::Status Backend::Save(Kind kind, const Disk& disk) const {
  return os::ReplaceFile(Record(kind, disk.id), Line(disk), 0644);
}

absl::Status Backend::Delete(Kind kind, const Disk& disk) const {
  RETURN_IF_ERROR(EmptyFolder(Folder(kind, disk.id)));
  std::error_code error;
  std::filesystem::remove(Folder(kind, disk.id), error);
  if (error) return os::Error("cannot delete " + disk.id, error.value());
  unlink(Record(kind, disk.id).c_str());
  if (!FindNamed(kind, disk.name).ok()) unlink(NameFile(kind, disk.name).c_str());
  return absl::OkStatus();
}

std::string Backend::DeviceFile(const std::string& node, const std::string& device) const {
  return root_ + "/state/devices/" + Hashed(node + " " + device);
}

absl::StatusOr<os::Descriptor> Backend::Live(const std::string& node) const {
  ASSIGN_OR_RETURN(os::Descriptor file,
                   os::Open(root_ + "/state/alive/" + Hashed(node), O_RDONLY | O_CREAT));
  struct flock shared = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
  if (fcntl(file.get(), F_OFD_SETLK, &shared) != 0) return os::Error("cannot lock in " + root_);
  return file;
}

bool Backend::IsAlive(const std::string& node) const {
  return os::IsLocked(root_ + "/state/alive/" + Hashed(node));
}

absl::StatusOr<int64_t> Backend::Count(const std::string& counter) const {
  const std::string path = root_ + "/state/counters/" + Hashed(counter);
  int64_t count = 0;
  if (!absl::SimpleAtoi(os::ReadFile(path, 32).value_or(""), &count)) count = 0;
  RETURN_IF_ERROR(os::ReplaceFile(path, absl::StrCat(++count)));
  return count;
}

void Backend::LogStart(const Visit& visit) const {
  AppendTo(root_ + "/started.jsonl", Begun(visit));
}

void Backend::LogEnd(const Visit& visit) const {
  nlohmann::json line = Begun(visit);
  line["end"] = absl::ToUnixMicros(absl::Now());
  line["code"] = absl::StatusCodeToString(visit.status.code());
  if (!visit.status.ok()) line["error"] = base::Why(visit.status);
  if (!visit.violation.empty()) line["violation"] = visit.violation;
  if (visit.two_nodes) line["two_nodes"] = true;
  AppendTo(root_ + "/calls.jsonl", line);
}

absl::Status EmptyFolder(const std::string& folder) {
  for (const std::string& name : os::List(folder)) {
    std::error_code error;
    std::filesystem::remove_all(std::filesystem::path(folder) / name, error);
    if (error) return os::Error("cannot empty " + folder, error.value());
  }
  return absl::OkStatus();
}

absl::Status CopyOwners(const std::string& original, const std::string& copy) {
  struct stat file = {};
  if (lstat(original.c_str(), &file) != 0) return absl::OkStatus();  // Its task has removed it.
  if (geteuid() == 0 && lchown(copy.c_str(), file.st_uid, file.st_gid) != 0)
    return os::Error("cannot set the owner of " + copy);
  if (S_ISLNK(file.st_mode)) return absl::OkStatus();
  if (chmod(copy.c_str(), file.st_mode & 07777) != 0)
    return os::Error("cannot set the mode of " + copy);
  for (const std::string& name : os::List(copy))
    RETURN_IF_ERROR(CopyOwners(absl::StrCat(original, "/", name), absl::StrCat(copy, "/", name)));
  return absl::OkStatus();
}

}  // namespace shim::sample
