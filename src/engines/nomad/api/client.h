#pragma once

#include "engines/nomad/api.h"
#include "engines/nomad/api/access.h"
#include "loop/loop.h"

namespace shim::nomad_api {

// Nomad's API over HTTP. It is called on the loop, and resolves there.
std::shared_ptr<nomad::Api> MakeClient(loop::Loop& loop, Access access);

}  // namespace shim::nomad_api
