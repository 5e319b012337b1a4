#pragma once

#include "commands/disks/driver.h"
#include "commands/verify/scratch_volume.h"

namespace shim::verify {

// Usage, resizing and snapshots for a scratch volume in Swarm, through the operator's commands.
class SwarmTrials final : public Trials {
 public:
  // `copy` makes a volume like it, with one option more.
  using Copy = std::function<std::unique_ptr<ScratchVolume>(const std::string& key,
                                                            const std::string& value)>;

  SwarmTrials(disks::Driver driver, swarm::Volume record, Copy copy)
      : driver_(std::move(driver)), record_(std::move(record)), copy_(std::move(copy)) {}

  const api::Offers& offers() const override { return driver_.offers(); }
  absl::StatusOr<bool> HasUsage() override;
  absl::Status Resize(const disks::Patience& patience) override;
  absl::Status CreateSnapshot(const disks::Patience& patience) override;
  absl::Status RemoveSnapshot(const disks::Patience& patience) override;
  std::string SnapshotRemovalCommand() const override {
    return "csi-shim snapshot rm " + record_.name;
  }
  std::unique_ptr<ScratchVolume> Restored() const override {
    return copy_("csi-shim.from-snapshot", record_.name);
  }
  std::unique_ptr<ScratchVolume> Cloned() const override {
    return copy_("csi-shim.from-volume", record_.name);
  }

 private:
  const disks::Driver driver_;
  const swarm::Volume record_;
  const Copy copy_;
};

}  // namespace shim::verify
