#pragma once

#include <functional>
#include <string>

#include "commands/wrap/progress.h"

namespace shim::rollout {

// Carries out an encoded Order, as the task of a job on its node, and prints its Reports. Once the
// plugin is disabled, it no longer heeds `interrupted`.
void RunNodeJob(const std::string& order, const std::string& version,
                const std::function<bool()>& interrupted, const wrap::Console& console);

}  // namespace shim::rollout
