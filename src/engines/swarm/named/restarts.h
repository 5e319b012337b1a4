#pragma once

#include "core/services.h"
#include "engines/swarm/api.h"

namespace shim::swarm {

// Ends the error of a mount that may work later. The shim finds its container by these words.
inline constexpr char kStartedAgain[] =
    "if the container has a restart policy, the shim starts it again";

// Docker never retries a start that has failed, whatever the restart policy. And at a boot it
// starts its containers before it serves the API, without which the shim cannot check a mount.
class Restarts {
 public:
  Restarts(const core::Services& core, Api& api);

  // A mount of that volume has failed with those words.
  void Failed(const std::string& name);

 private:
  async::Task<> AfterStart();
  async::Task<> Retry(std::string name);
  async::Task<bool> StartUsers(std::string name) const;

  const core::Services core_;
  Api& api_;
  std::map<std::string, bool> failed_again_;  // By the names that are being retried.
};

}  // namespace shim::swarm
