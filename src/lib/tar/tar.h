#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <string_view>

// Trees of files as streams, on libarchive: read from a tar or a folder, written to either.
namespace shim::tar {

using Sink = std::function<absl::Status(std::string_view)>;
// Gives the next piece, which is valid until the next call. An empty piece is the end.
using Source = std::function<absl::StatusOr<std::string_view>()>;

struct Entry {
  std::string path;  // Relative, with no "." or ".."; empty for the root.
  mode_t mode = 0;   // With the type, as in struct stat.
  int64_t size = 0;
  std::string symlink;
  std::string hardlink;  // An earlier entry's path.
  int64_t uid = 0;
  int64_t gid = 0;
  int64_t modified = 0;
  dev_t device = 0;
  std::map<std::string, std::string> attributes;  // Extended ones, such as file capabilities.
};

// Takes one entry, and its content if it wants that.
using Visitor = std::function<absl::Status(const Entry&, const Source& content)>;
// Gives each of its entries to the visitor, folders before what they hold.
using Tree = std::function<absl::Status(const Visitor&)>;

Source TextSource(std::string text);
Source FileSource(const std::string& path);
absl::Status Drain(const Source& source, const Sink& sink);

// A tar stream, plain or gzipped. A path that leaves the archive is an error.
absl::Status ReadArchive(const Source& source, const Visitor& visit);
// Follows no link, and enters no other file system.
absl::Status ReadFolder(const std::string& folder, const Visitor& visit);

absl::Status WriteArchive(const Tree& tree, const Sink& sink);
// Into an empty folder. Nothing is written through a link. Owners and devices need root.
absl::Status WriteFolder(const Tree& tree, const std::string& folder);

}  // namespace shim::tar
