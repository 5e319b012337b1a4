#include "commands/wrap/contents.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <elf.h>
#include <sys/stat.h>
#include <zlib.h>

#include <cstring>
#include <deque>
#include <vector>

#include "commands/wrap/plugin_config.h"
#include "lib/base/status.h"
#include "proxy/config/profile.h"

// The linker's name for the running program's own header.
extern "C" const char __ehdr_start[];  // NOLINT(bugprone-reserved-identifier)

namespace shim::wrap {
namespace {

constexpr size_t kHeadBytes = 128;
constexpr size_t kOverlapBytes = 256;  // More than a socket's path, which two pieces may share.
constexpr int kMaxLinks = 40;

uint64_t Extend(uint64_t checksum, std::string_view piece) {
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
}

absl::StatusOr<uint64_t> ChecksumOf(const tar::Source& content) {
  uint64_t checksum = 0;
  RETURN_IF_ERROR(tar::Drain(content, [&](std::string_view piece) {
    checksum = Extend(checksum, piece);
    return absl::OkStatus();
  }));
  return checksum;
}

size_t Locate(std::string_view text, std::string_view word) {
  const void* at = memmem(text.data(), text.size(), word.data(), word.size());
  return at == nullptr ? std::string::npos : static_cast<const char*>(at) - text.data();
}

std::set<std::string> WordsToFind() {
  std::set<std::string> words = {kCsiPackage};
  for (const std::string& profile : config::ProfileNames()) {
    const auto facts = config::FactsOf(profile).value_or(config::PluginFacts());
    for (const std::string& flag : facts.optional_args) words.insert(FlagName(flag));
  }
  return words;
}

}  // namespace

bool IsInShimFolder(const std::string& path) {
  return path.substr(0, path.find('/')) == kShimFolder;
}

absl::StatusOr<uint64_t> ChecksumOfFile(const std::string& path) {
  return ChecksumOf(tar::FileSource(path));
}

std::string ArchitectureOf(std::string_view head) {
  static const std::map<int, std::string> kNames = {
      {EM_X86_64, "amd64"},  {EM_AARCH64, "arm64"}, {EM_386, "386"},      {EM_ARM, "arm"},
      {EM_PPC64, "ppc64le"}, {EM_S390, "s390x"},    {EM_RISCV, "riscv64"}};
  constexpr size_t kAt = offsetof(Elf64_Ehdr, e_machine);
  if (!head.starts_with(ELFMAG) || head.size() < kAt + 2) return "";
  const bool big = head[EI_DATA] == ELFDATA2MSB;
  const int machine = static_cast<uint8_t>(head[big ? kAt : kAt + 1]) << 8 |
                      static_cast<uint8_t>(head[big ? kAt + 1 : kAt]);
  const auto name = kNames.find(machine);
  return name == kNames.end() ? absl::StrCat("ELF machine ", machine) : name->second;
}

std::string OwnArchitecture() { return ArchitectureOf({__ehdr_start, sizeof(Elf32_Ehdr)}); }

absl::StatusOr<Contents> Contents::Of(const tar::Tree& rootfs) {
  Contents contents;
  RETURN_IF_ERROR(rootfs([&](const tar::Entry& entry, const tar::Source& content) {
    return contents.Add(entry, content);
  }));
  return contents;
}

const Contents::Status* Contents::Find(const std::string& path) const {
  const auto entry = entries_.find(path);
  return entry == entries_.end() ? nullptr : &entry->second;
}

absl::Status Contents::Add(const tar::Entry& entry, const tar::Source& content) {
  const Status* linked = entry.hardlink.empty() ? nullptr : Find(entry.hardlink);
  entries_[entry.path] =
      linked != nullptr ? *linked : Status{entry.mode, entry.size, entry.modified};
  // An archive need not list its folders.
  for (size_t end = entry.path.find('/'); end != std::string::npos;
       end = entry.path.find('/', end + 1)) {
    entries_.try_emplace(entry.path.substr(0, end), Status{S_IFDIR});
  }
  if (S_ISLNK(entry.mode)) files_[entry.path].symlink = entry.symlink;
  if (files_.contains(entry.hardlink)) files_[entry.path] = files_[entry.hardlink];
  if (entry.size == 0) return absl::OkStatus();
  if (entry.path == absl::StrCat(kShimFolder, "/", kProgramFile)) {
    ASSIGN_OR_RETURN(shim_checksum_, ChecksumOf(content));
    return absl::OkStatus();
  }
  if (IsInShimFolder(entry.path)) {
    if (static_cast<size_t>(entry.size) > config::kMaxFileBytes) return absl::OkStatus();
    return tar::Drain(content, [&](std::string_view piece) {
      shim_files_[entry.path] += piece;
      return absl::OkStatus();
    });
  }
  bytes_ += entry.size;
  std::string head;
  std::string window;
  uint64_t checksum = Extend(0, entry.path);
  RETURN_IF_ERROR(tar::Drain(content, [&](std::string_view piece) {
    checksum = Extend(checksum, piece);
    head += piece.substr(0, kHeadBytes - head.size());
    window.erase(0, window.size() - std::min(window.size(), kOverlapBytes));
    Search(window += piece, head.starts_with(ELFMAG));
    return absl::OkStatus();
  }));
  checksum_ += checksum;
  if ((entry.mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0) files_[entry.path] = {.head = head};
  return absl::OkStatus();
}

// A path in a binary is only a flag's default.
void Contents::Search(std::string_view text, bool binary) {
  static const std::set<std::string> kWords = WordsToFind();
  for (const std::string& word : kWords) {
    if (!mentions_.contains(word) && Locate(text, word) != std::string::npos)
      mentions_.insert(word);
  }
  constexpr std::string_view kFolder = "docker/plugins/";
  for (size_t at = 0; !binary && (at = Locate(text, kFolder)) != std::string::npos;) {
    text.remove_prefix(at + kFolder.size());
    const std::string_view rest = text.substr(0, kOverlapBytes);
    sockets_.emplace(rest.substr(0, rest.find_first_of(" \t\r\n\"'`\\;,&|<>)}]")));
  }
}

bool Contents::MentionsFlag(const std::string& flag) const {
  return mentions_.contains(FlagName(flag));
}

std::vector<std::string> Contents::Programs() const {
  std::vector<std::string> paths;
  paths.reserve(files_.size());
  for (const auto& [path, file] : files_) paths.push_back(path);
  return paths;
}

const Contents::File* Contents::Follow(const std::string& path) const {
  std::deque<std::string> ahead = absl::StrSplit(path, '/', absl::SkipEmpty());
  std::vector<std::string> behind;
  for (int links = 0; !ahead.empty() && links < kMaxLinks;) {
    const std::string part = ahead.front();
    ahead.pop_front();
    if (part == ".." && !behind.empty()) behind.pop_back();
    if (part == "." || part == "..") continue;
    behind.push_back(part);
    const auto file = files_.find(absl::StrJoin(behind, "/"));
    if (file == files_.end()) continue;
    const std::string& target = file->second.symlink;
    if (target.empty()) return ahead.empty() ? &file->second : nullptr;
    ++links;
    behind.resize(target.starts_with('/') ? 0 : behind.size() - 1);
    const std::vector<std::string> parts = absl::StrSplit(target, '/', absl::SkipEmpty());
    ahead.insert(ahead.begin(), parts.begin(), parts.end());
  }
  return nullptr;
}

absl::Status Contents::CheckProgram(const std::string& program, const std::string& search_path,
                                    const std::string& workdir) const {
  std::vector<std::string> folders = absl::StrSplit(search_path, ':');
  if (program.find('/') != std::string::npos) folders = {program.starts_with('/') ? "" : workdir};
  const File* file = nullptr;
  for (const std::string& folder : folders) {
    if (file == nullptr) file = Follow(absl::StrCat(folder, "/", program));
  }
  if (file == nullptr) {
    return absl::InvalidArgumentError("its program " + program + " is missing or not executable");
  }
  if (file->head.starts_with("#!")) {
    const std::vector<std::string> words =
        absl::StrSplit(file->head.substr(2), absl::ByAnyChar(" \t\n"), absl::SkipEmpty());
    const std::string interpreter = words.empty() ? "" : words.front();
    file = Follow(interpreter);
    if (file == nullptr) {
      return absl::InvalidArgumentError(
          "its script " + program + " needs " + interpreter + ", which is missing" +
          (interpreter.ends_with('\r') ? ": the script has Windows line ends" : ""));
    }
  }
  const std::string architecture = ArchitectureOf(file->head);
  if (architecture.empty() || architecture == OwnArchitecture()) return absl::OkStatus();
  return absl::InvalidArgumentError("it is for " + architecture + ", and this csi-shim is for " +
                                    OwnArchitecture());
}

std::optional<std::string> Contents::ShimFile(const std::string& name) const {
  const auto file = shim_files_.find(absl::StrCat(kShimFolder, "/", name));
  if (file == shim_files_.end()) return std::nullopt;
  return file->second;
}

}  // namespace shim::wrap
