#include <fcntl.h>
#include <unistd.h>

#include <memory>

#include "lib/base/status.h"
#include "lib/os/descriptor.h"
#include "lib/tar/tar.h"

namespace shim::tar {

Source TextSource(std::string text) {
  return [text = std::move(text), done = false]() mutable -> absl::StatusOr<std::string_view> {
    return std::exchange(done, true) ? std::string_view() : std::string_view(text);
  };
}

Source FileSource(const std::string& path) {
  auto file = std::make_shared<os::Descriptor>();
  return [path, file, buffer = std::string()]() mutable -> absl::StatusOr<std::string_view> {
    if (!file->valid()) {
      ASSIGN_OR_RETURN(*file, os::Open(path, O_RDONLY));
      buffer.resize(64 << 10);
    }
    const ssize_t count = TEMP_FAILURE_RETRY(read(file->get(), buffer.data(), buffer.size()));
    if (count < 0) return os::Error("cannot read " + path);
    return std::string_view(buffer.data(), count);
  };
}

absl::Status Drain(const Source& source, const Sink& sink) {
  while (true) {
    ASSIGN_OR_RETURN(const std::string_view piece, source());
    if (piece.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(sink(piece));
  }
}

}  // namespace shim::tar
