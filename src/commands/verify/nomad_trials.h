#pragma once

#include "commands/verify/nomad_volume.h"
#include "core/model/policy.h"

namespace shim::verify {

// Resizing, snapshots and clones for a scratch volume in Nomad, through Nomad's API.
class NomadTrials final : public Trials {
 public:
  explicit NomadTrials(NomadVolume& volume);

  const api::Offers& offers() const override { return offers_; }
  absl::StatusOr<bool> HasUsage() override { return absl::UnimplementedError("Nomad has none"); }
  absl::Status Resize(const disks::Patience& patience) override;
  absl::Status CreateSnapshot(const disks::Patience& patience) override;
  absl::Status RemoveSnapshot(const disks::Patience& patience) override;
  std::string SnapshotRemovalCommand() const override;
  std::unique_ptr<ScratchVolume> Restored() const override {
    return Copy("snapshot", "SnapshotID", snapshot_id_);
  }
  std::unique_ptr<ScratchVolume> Cloned() const override {
    return Copy("volume", "CloneID", http::Text(volume_.volume_, {"ExternalID"}));
  }

 private:
  std::unique_ptr<ScratchVolume> Copy(const std::string& kind, const std::string& field,
                                      const std::string& source) const;
  // Of the volume's open call, if it has one. That stays open after a timeout.
  absl::Status AwaitAnswer(const disks::Patience& patience);

  NomadVolume& volume_;
  core::Policy profile_;  // Of the plugin that Nomad names as the provider.
  api::Offers offers_;
  std::string snapshot_id_;
};

}  // namespace shim::verify
