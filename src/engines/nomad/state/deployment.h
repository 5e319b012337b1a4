#pragma once

#include <absl/time/time.h>

#include <string>

namespace shim::nomad {

// Where this shim runs.
struct Deployment {
  // The type in the job's csi_plugin block.
  enum class Role { kUnknown, kController, kNode, kMonolith };

  std::string plugin;  // Nomad's ID for it. If empty, the API is asked.
  Role role = Role::kUnknown;
  std::string process;  // Names this process in leases: no other ever has the same.
  absl::Duration watch_interval = absl::Seconds(2);
  absl::Duration shutdown_timeout = absl::Seconds(30);
};

inline Deployment::Role RoleNamed(const std::string& type) {
  if (type == "controller") return Deployment::Role::kController;
  if (type == "node") return Deployment::Role::kNode;
  return type == "monolith" ? Deployment::Role::kMonolith : Deployment::Role::kUnknown;
}

}  // namespace shim::nomad
