#pragma once

#include "admin/messages.h"
#include "docker/client.h"
#include "engines/swarm/cluster.h"

namespace shim::verify {

struct VolumeOptions {
  std::string driver;  // With its tag.
  std::map<std::string, std::string> parameters;
  std::map<std::string, std::string> secrets;  // A Swarm secret's name or ID, by key.
  int64_t bytes = 0;
};

// One volume in Swarm, and the one service at a time that uses it. Each call returns at once. Those
// that ask whether something has happened give an error if it never will.
class ScratchVolume {
 public:
  ScratchVolume(const docker::Client& docker, std::string name, VolumeOptions options)
      : docker_(docker), name_(std::move(name)), options_(std::move(options)) {}

  absl::Status Create();
  absl::StatusOr<bool> IsCreated();
  // The values of its topology's segments. None if every node may reach it.
  const std::set<std::string>& places() const { return places_; }

  // `action` is "write" or "read".
  absl::Status StartTask(const std::string& action, const swarm::Node& node);
  absl::StatusOr<bool> HasTaskEnded() const;
  absl::Status RemoveTask() const;
  absl::StatusOr<bool> IsReleased() const;

  // Takes the next step towards the volume's end, whatever state it is in.
  absl::StatusOr<bool> IsDeleted();

  // What this host's shim knows to be in the way, in words. `lasting` leaves out passing errors.
  std::string Obstacle(bool lasting) const;

 private:
  absl::StatusOr<http::Json> Inspect() const;
  api::Report ShimReport() const;

  const docker::Client& docker_;
  const std::string name_;
  const VolumeOptions options_;
  std::string csi_id_;
  std::string service_id_;
  std::set<std::string> places_;
};

}  // namespace shim::verify
