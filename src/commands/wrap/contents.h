#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/tar/tar.h"

namespace shim::wrap {

// All that `wrap` adds to a root file system is in this folder.
inline constexpr char kShimFolder[] = ".csi-shim";
inline constexpr char kProgramFile[] = "csi-shim";
inline constexpr char kCsiPackage[] = "csi.v1";
bool IsInShimFolder(const std::string& path);

// What one pass over a root file system has found.
class Contents {
 public:
  static absl::StatusOr<Contents> Of(const tar::Tree& rootfs);

  struct Status {
    mode_t mode = 0;
    int64_t size = 0;
    int64_t modified = 0;
  };
  // Null if there is no such entry. It follows no link.
  const Status* Find(const std::string& path) const;

  // Fails unless `program` is there, as exec would look for it, and is for this processor.
  absl::Status CheckProgram(const std::string& program, const std::string& search_path,
                            const std::string& workdir) const;

  // Whether a script or another text file has the path of this socket of Docker's.
  bool NamesSocket(const std::string& name) const { return sockets_.contains(name); }
  // Whether any file names CSI's protobuf package, as every plugin's code or .proto file does.
  bool speaks_csi() const { return mentions_.contains(kCsiPackage); }
  // Whether any file has the name of this flag, which is among a profile's optional ones.
  bool MentionsFlag(const std::string& flag) const;
  // The paths of its executables and links.
  std::vector<std::string> Programs() const;
  int64_t bytes() const { return bytes_; }

  // Of the names and contents of its files outside kShimFolder, in any order.
  uint64_t checksum() const { return checksum_; }
  // Of the shim's program, as ChecksumOfFile gives it.
  uint64_t shim_checksum() const { return shim_checksum_; }

  // A small file of kShimFolder.
  std::optional<std::string> ShimFile(const std::string& name) const;

 private:
  struct File {
    std::string symlink;
    std::string head;  // The first bytes.
  };

  absl::Status Add(const tar::Entry& entry, const tar::Source& content);
  void Search(std::string_view text, bool binary);
  const File* Follow(const std::string& path) const;

  std::map<std::string, Status> entries_;
  std::map<std::string, File> files_;  // Only links and executables.
  std::map<std::string, std::string> shim_files_;
  std::set<std::string> sockets_;
  std::set<std::string> mentions_;
  int64_t bytes_ = 0;
  uint64_t checksum_ = 0;
  uint64_t shim_checksum_ = 0;
};

absl::StatusOr<uint64_t> ChecksumOfFile(const std::string& path);

// The processor that a program is for, as Docker names it. Empty unless `head` starts an ELF file.
std::string ArchitectureOf(std::string_view head);
std::string OwnArchitecture();

}  // namespace shim::wrap
