#pragma once

#include <mutex>

#include "commands/mover/store.h"
#include "engines/nomad/api/session.h"

namespace shim::mover {

// Each entry is a Variable. Whoever can write an order can have the shim run a job, so orders lie
// outside csi-shim/, which every node's plugin may write.
class VariableStore final : public Store {
 public:
  explicit VariableStore(const nomad_api::Session& session) : session_(session) {}

  absl::StatusOr<std::vector<Entry>> List(const std::string& driver) const override;
  absl::StatusOr<Entry> Read(const Key& key) const override;
  absl::Status Write(const Key& key, const Entry& entry) const override;
  absl::Status Remove(const Key& key, const Entry& entry) const override;

 private:
  absl::StatusOr<Entry> ReadAt(const std::string& path) const;

  const nomad_api::Session& session_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Entry> listed_;  // By path, so that only changes are read.
};

}  // namespace shim::mover
