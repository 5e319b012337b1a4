#pragma once

#include <functional>
#include <memory>

#include "commands/mover/platform.h"
#include "engines/nomad/api/access.h"
#include "proxy/config/secrets.h"

namespace shim::mover {

// The secrets and mount flags of a volume, which Nomad does not show. `name` is "ID@NAMESPACE".
using SecretsOf =
    std::function<config::VolumeSecrets(const std::string& csi_id, const std::string& name)>;

// A volume without a namespace is in that of `access`.
std::unique_ptr<Platform> MakeNomadPlatform(const nomad_api::Access& access,
                                            SecretsOf secrets = nullptr);

}  // namespace shim::mover
