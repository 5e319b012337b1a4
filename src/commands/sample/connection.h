#pragma once

#include <string>
#include <string_view>

#include "lib/os/descriptor.h"

namespace shim::sample {

// A TCP connection to the disk server. It starts with one question and its answer. The question is
// either a CSI call, or kOpenDisk with the name of a device. The answer to that is the disk's size,
// and the connection then carries the kernel's NBD requests.
class Connection {
 public:
  static constexpr const char* kOpenDisk = "open";

  explicit Connection(os::Descriptor socket);
  // Addresses are written IPV4:PORT.
  static absl::StatusOr<Connection> Dial(const std::string& address);
  static absl::StatusOr<os::Descriptor> Listen(const std::string& address);

  absl::StatusOr<std::string> Ask(const std::string& method, const std::string& body) const;
  absl::Status Answer(const absl::StatusOr<std::string>& answer) const;
  // A part of a question or an answer, which has its length in front.
  absl::StatusOr<std::string> ReadField() const;

  absl::StatusOr<std::string> Read(size_t size) const;
  absl::Status Write(std::string_view bytes) const;
  // Also wakes a thread that is reading.
  void Shutdown() const;
  int fd() const { return socket_.get(); }

 private:
  os::Descriptor socket_;
};

}  // namespace shim::sample
