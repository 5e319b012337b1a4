#pragma once

#include <memory>

#include "proxy/config/secrets.h"

namespace shim::csi {

// The operator's secrets file. A thread of its own reads it again when it changes, so that a file
// system that hangs holds up no call. Safe on any thread.
class SecretsFile {
 public:
  // An empty path stands for an empty file.
  explicit SecretsFile(std::string path);
  SecretsFile(const SecretsFile&) = delete;
  ~SecretsFile();

  // A file that has gone bad leaves its last good contents.
  std::shared_ptr<const config::Secrets> contents() const;
  absl::Status health() const;

 private:
  struct State;
  const std::shared_ptr<State> state_;
};

}  // namespace shim::csi
