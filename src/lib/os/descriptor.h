#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>

namespace shim::os {

// "`what`: No such file or directory". Never INVALID_ARGUMENT, which stands for the user's mistake.
absl::Status Error(const std::string& what, int error = errno);

// An open file, closed with its owner.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.Release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor() { Close(); }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int Release() { return std::exchange(fd_, -1); }
  void Close();

 private:
  int fd_ = -1;
};

// As open(2), and never inherited by a child's program.
absl::StatusOr<Descriptor> Open(const std::string& path, int flags, mode_t mode = 0600);

// `name` is for the error.
absl::Status WriteAll(int fd, std::string_view bytes, const std::string& name);

}  // namespace shim::os
