#pragma once

#include "core/services.h"

// Nomad fails an allocation for any error from a stage or publish, and for most from an attach.
namespace shim::nomad {

// For how long after its first answer a call with this error is sent again.
absl::Duration RetryTimeFor(core::Code code);

// Sends a stage or publish again while its error may pass and Nomad still waits.
async::Task<core::Answer> RetryMount(const core::Services& services, core::Operation& operation,
                                     core::Request request, core::Answer answer);

}  // namespace shim::nomad
