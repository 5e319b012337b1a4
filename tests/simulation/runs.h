#pragma once

#include <functional>
#include <map>

#include "core/model/policy.h"
#include "models/storage.h"

namespace shim::sim {

// Builds a world, runs it under faults and then without, and calls Sim::Fail for what is wrong.
using Run = std::function<void(Sim&)>;

// For each excuse, the most runs in a hundred in which it may waive a check. Any other is allowed
// in none.
using Caps = std::map<std::string, int>;

// Runs seeds from 1 until `steps` are done, and fails the test with the story of the first that
// goes wrong. SEED=N runs that one and prints its story; STEPS=N runs on from it, and with GO_ON=1
// past failures. Prints how often each excuse was needed.
void ExpectNoFailure(const Run& run, int64_t steps, const Caps& caps);

// How the storage shuts a node out. With kFalse..., the shims are only told that it does.
enum class Fencing { kNone, kDetach, kService, kFalseDetach, kFalseService };
core::Policy PolicyFor(Fencing fencing);
PluginKind AnyPlugin(Sim& sim, Fencing fencing);

// Expects some seed to fail without a rule, for a reason that matches the regular expression, and
// the same seed to pass with the rule and no excuse.
void ExpectCaught(const Run& without, const Run& with, const std::string& reason);

}  // namespace shim::sim
