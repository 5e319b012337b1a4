#pragma once

#include <absl/status/statusor.h>
#include <sys/stat.h>

#include <functional>
#include <string>
#include <vector>

#include "copy.pb.h"

// One file at a time, with all that a copy keeps of it.
namespace shim::copy {

using csishim::copy::File;

// Sorted. Unlike os::List, it never takes a folder that cannot be read for an empty one.
absl::StatusOr<std::vector<std::string>> NamesIn(const std::string& folder);

// Each folder comes before what it holds. Sockets and what is not data are left out.
using Visitor = std::function<absl::Status(const std::string& path, const struct stat&)>;
absl::Status Walk(const std::string& root, const Visitor& visit);

// Without its checksum and its hard link.
absl::StatusOr<File> Describe(const std::string& root, const std::string& path);

// Gives its data, and leaves out its holes. Returns a checksum that does not depend on those.
using Extents = std::function<absl::Status(int64_t offset, std::string_view bytes)>;
absl::StatusOr<uint32_t> ReadContent(const std::string& root, const File& file,
                                     const Extents& take);

// Its owner, mode, extended attributes and times.
absl::Status Apply(const std::string& root, const File& file);

// Reads it back from the storage. DATA_LOSS names what differs.
absl::Status Check(const std::string& root, const File& file);

}  // namespace shim::copy
