#pragma once

#include "core/services.h"

namespace shim::swarm {

// Refuses a call. Swarm may retry many times a second, so the trace gets the reason only when it
// changes.
inline core::Answer Withhold(const core::Services& core, const core::Request& request,
                             core::Code code, const core::Reason& why) {
  core.tracer.Kept(request.volume_id, why);
  core::Answer refusal = core::Refusal(code, "csi-shim: " + why.text);
  core.history.NoteError(request, refusal);
  return refusal;
}

}  // namespace shim::swarm
