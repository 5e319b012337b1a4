#pragma once

#include <vector>

#include "proxy/admin/messages.h"

namespace shim::inspect {

// The processes on this host that keep a volume's mounts busy, in whichever mount namespace. It
// reads only `proc`, so a file system that hangs does not hang it.
std::vector<api::Process> ProcessesOn(const api::Volume& volume, const std::string& proc = "/proc");

}  // namespace shim::inspect
