#pragma once

#include <functional>

#include "models/sim.h"

namespace shim::sim {

// Builds a world, runs it under faults and then without, and calls Sim::Fail for what is wrong.
using Run = std::function<void(Sim&)>;

// Runs seeds from 1 until `steps` are done, and fails the test with the story of the first that
// goes wrong. SEED=N runs that one and prints its story; STEPS=N runs on from it.
void ExpectNoFailure(const Run& run, int64_t steps);

// Expects some seed to fail, for a reason that matches the regular expression.
void ExpectCaught(const Run& run, const std::string& reason);

}  // namespace shim::sim
