#pragma once

#include "commands/inspect/inventory.h"

namespace shim::inspect {

// Releases one volume, and waits until it has left `node`, if that names one that is switched off.
api::Released ReleaseFrom(const TakeStock& take_stock, const Found& found, const std::string& node,
                          bool dry_run, absl::Duration timeout);

// Has the shims free every volume of a node that is switched off, and then waits until the tasks
// that waited for that node run. `progress` gets each step as it is taken.
api::Released ReleaseNode(const TakeStock& take_stock, const std::string& node, bool dry_run,
                          absl::Duration timeout,
                          const std::function<void(const std::string&)>& progress);

}  // namespace shim::inspect
