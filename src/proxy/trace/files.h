#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "lib/os/descriptor.h"
#include "proxy/trace/writer.h"

namespace shim::trace {

// The trace's own path for 0, and "PATH.N" for the Nth older file.
std::string Generation(const std::string& path, int age);
// The highest N for which "PATH.N" exists, or 0.
int OldestGeneration(const std::string& path);
bool IsSameFile(const struct stat& a, const struct stat& b);

// The writing end of a trace's files. Several processes may append to one trace, because each
// appends and rotates under a lock on the current file. It blocks.
class Files {
 public:
  explicit Files(Options options) : options_(std::move(options)) {}

  // Each line ends in a newline. Those that were written are removed from `lines`.
  absl::Status Append(std::vector<std::string>& lines);

 private:
  absl::Status AppendSome(std::vector<std::string>& lines);
  // The current file's size, or nothing for a device, pipe or link, which is never rotated.
  absl::StatusOr<std::optional<int64_t>> LockCurrent();
  absl::Status Rotate();

  const Options options_;
  os::Descriptor file_;
};

}  // namespace shim::trace
