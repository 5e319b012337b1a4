#pragma once

#include "commands/mover/platform.h"
#include "core/core.h"
#include "lib/loop/loop.h"
#include "proxy/config/settings.h"
#include "proxy/csi/keyring.h"

namespace shim::serve {

// Works out from the surroundings what was not given: the engine and the state folder.
void Locate(config::Settings& settings);

// The rules of the engine that Locate chose. They use `loop`, and own their API's threads.
core::EngineFactory EngineFor(const config::Settings& settings, loop::Loop& loop,
                              csi::Keyring& keyring);

// The same engine, for copies and backups.
std::shared_ptr<const mover::Platform> PlatformFor(const config::Settings& settings,
                                                   csi::Keyring& keyring,
                                                   const core::Standing& standing);

}  // namespace shim::serve
