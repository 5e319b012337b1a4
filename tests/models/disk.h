#pragma once

#include <set>

#include "core/ports/storage.h"
#include "models/sim.h"

namespace shim::sim {

// A ledger on a disk. A crash of the shim loses the write that is under way; a power cut also
// those that were not synced.
class Disk final : public core::LedgerStorage {
 public:
  explicit Disk(Sim& sim) : sim_(sim) {}

  async::Future<absl::StatusOr<std::shared_ptr<const core::Records>>> Open() override;
  async::Future<absl::Status> Write(core::Changes changes) override;

  async::Future<> SetGap(bool gap) override {
    gap_ = gap;
    return async::Future<>::Ready({});
  }

  void Crash() {
    ++life_;
    behind_ = std::exchange(gap_, false) || behind_;
  }
  void PowerOff();
  void Wipe();
  bool behind() const { return behind_ || gap_; }
  absl::Time kept_until() const { return kept_until_; }
  bool HasNote(const std::string& key) const { return written_.notes.contains(key); }

  bool full = false;
  bool hangs = false;

 private:
  struct Contents {
    std::string boot_id;
    std::map<std::string, core::Volume> volumes;
    std::map<std::string, core::Creation> creations;
    std::map<std::string, std::string> notes;

    void Apply(const core::Changes& changes);
  };

  async::Task<> Land(core::Changes changes, int life, async::Future<absl::Status> done);

  Sim& sim_;
  Contents written_;
  Contents synced_;
  std::vector<core::Changes> unsynced_;
  bool behind_ = false;
  bool gap_ = false;
  absl::Time kept_until_;
  int life_ = 0;
};

}  // namespace shim::sim
