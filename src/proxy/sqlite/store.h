#pragma once

#include <vector>

#include "core/model/records.h"
#include "lib/os/descriptor.h"
#include "proxy/sqlite/database.h"

namespace shim::sqlite {

std::string PathIn(const std::string& state_dir);

// Tells the next shim there that calls have passed unrecorded.
void MarkBehind(const std::string& state_dir);

// The ledger's files, and what is done when they fail. It blocks, and belongs to one thread. Open
// and Write keep the promises of core::LedgerStorage.
class Store {
 public:
  explicit Store(std::string state_dir);

  absl::StatusOr<core::Records> Open();
  absl::Status Write(const core::Changes& changes);

  // Safe on another thread, since the first may hang in a write.
  void SetGap(bool gap) const;

  // Empties the log, whose old pages still hold what was deleted.
  absl::Status Scrub();

  // What the operator should hear of, since the last call.
  std::vector<std::string> TakeNews() { return std::exchange(news_, {}); }

 private:
  absl::StatusOr<core::Records> Start();
  absl::Status Apply(const core::Changes& changes);
  // True if it had to start a new ledger.
  absl::StatusOr<bool> Connect();
  absl::Status Fail(const absl::Status& error);
  absl::Status SetAside(const absl::Status& damage);
  void MarkComplete();

  const std::string folder_;
  const std::string path_;
  const std::string gap_;
  std::vector<std::string> others_gaps_;  // To be removed once a write has made up for them.
  os::Descriptor lock_;
  std::unique_ptr<Database> database_;  // Null after a failure.
  bool complete_ = false;
  std::vector<std::string> news_;
};

}  // namespace shim::sqlite
