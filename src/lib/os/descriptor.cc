#include "lib/os/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

namespace shim::os {
namespace {

absl::StatusCode CodeOf(int error) {
  switch (error) {
    case ENOENT:
      return absl::StatusCode::kNotFound;
    case EEXIST:
      return absl::StatusCode::kAlreadyExists;
    case EACCES:
    case EPERM:
      return absl::StatusCode::kPermissionDenied;
    case ENOSPC:
    case EDQUOT:
    case ENOMEM:
    case EMFILE:
    case ENFILE:
      return absl::StatusCode::kResourceExhausted;
    case EAGAIN:
    case ECONNREFUSED:
    case ECONNRESET:
    case EPIPE:
      return absl::StatusCode::kUnavailable;
    case ETIMEDOUT:
      return absl::StatusCode::kDeadlineExceeded;
    default:
      return absl::StatusCode::kFailedPrecondition;
  }
}

}  // namespace

absl::Status Error(const std::string& what, int error) {
  return {CodeOf(error), what + ": " + std::generic_category().message(error)};
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  if (this != &other) {
    Close();
    fd_ = other.Release();
  }
  return *this;
}

void Descriptor::Close() {
  if (valid()) close(Release());
}

absl::StatusOr<Descriptor> Open(const std::string& path, int flags, mode_t mode) {
  Descriptor file(TEMP_FAILURE_RETRY(open(path.c_str(), flags | O_CLOEXEC, mode)));
  if (!file.valid()) return Error("cannot open " + path);
  return file;
}

absl::Status WriteAll(int fd, std::string_view bytes, const std::string& name) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (written < 0) return Error("cannot write " + name);
    bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

}  // namespace shim::os
