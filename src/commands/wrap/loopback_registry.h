#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "lib/tar/tar.h"

namespace shim::wrap {

// Bytes that can be written any number of times, with what a registry says of them.
struct Blob {
  using Writer = std::function<absl::Status(const tar::Sink&)>;
  static absl::StatusOr<Blob> Of(std::string media_type, Writer write);
  static absl::StatusOr<Blob> OfText(std::string media_type, std::string text);

  std::string media_type;
  Writer write;
  int64_t size = 0;
  std::string digest;  // "sha256:…"
};

// Serves blobs on 127.0.0.1 for as long as it lives. Docker pulls from there without TLS.
class LoopbackRegistry {
 public:
  // A blob's key is the last part of its URL: its digest, or a manifest's tag. It listens in the
  // network namespace of `process`, a pid or "self".
  static absl::StatusOr<std::unique_ptr<LoopbackRegistry>> Start(std::map<std::string, Blob> blobs,
                                                                 const std::string& process);
  ~LoopbackRegistry();

  // "127.0.0.1:PORT"
  std::string address() const;

 private:
  struct State;
  LoopbackRegistry();

  std::unique_ptr<State> state_;
};

}  // namespace shim::wrap
