#pragma once

#include "core/model/records.h"

// What a stored record still means once the shim has started again.
namespace shim::core {

struct Restart {
  absl::Time now;
  absl::Duration settle_time;
  bool rebooted = false;
  bool behind = false;
};

Volume Recover(Volume volume, const Restart& restart);
Creation Recover(Creation creation, const Restart& restart);

}  // namespace shim::core
