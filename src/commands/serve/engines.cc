#include "commands/serve/engines.h"

#include <absl/strings/str_replace.h>
#include <unistd.h>

#include "commands/mover/docker_platform.h"
#include "commands/mover/nomad_platform.h"
#include "commands/tasks/nomad_tasks.h"
#include "core/generic_engine.h"
#include "core/model/places.h"
#include "engines/nomad/api/task.h"
#include "engines/nomad/state/names.h"
#include "engines/swarm/api/client.h"
#include "engines/swarm/engine.h"
#include "lib/os/file.h"
#include "lib/os/mounts.h"
#include "lib/os/system.h"

namespace shim::serve {
namespace {

using config::EngineKind;

// The only folder of a managed plugin that outlives its upgrade.
constexpr char kPropagatedMount[] = "/data/published";

bool IsManagedPlugin(const config::Settings& settings) {
  return settings.listen.starts_with("/run/docker/plugins/") && os::Exists(kPropagatedMount);
}

// One folder for each socket, so that the shims of two plugins never share a ledger.
std::string HostStateDir(const std::string& listen) {
  const std::string name =
      absl::StrReplaceAll(listen.substr(listen.starts_with('/')), {{"/", "-"}});
  if (geteuid() == 0) return "/var/lib/csi-shim/" + name;
  return os::Environment()["HOME"] + "/.local/state/csi-shim/" + name;
}

nomad_api::KnownSecrets SecretsIn(csi::Keyring& keyring) {
  return {std::bind_front(&csi::Keyring::File, &keyring),
          std::bind_front(&csi::Keyring::LastSeen, &keyring)};
}

}  // namespace

void Locate(config::Settings& settings) {
  if (settings.engine == EngineKind::kAuto) {
    settings.engine = nomad_api::IsTask(os::Environment()) ? EngineKind::kNomad : EngineKind::kNone;
    if (IsManagedPlugin(settings)) settings.engine = EngineKind::kSwarm;
  }
  // Docker kills a plugin 10 s after it has told it to stop.
  if (!settings.shutdown_timeout)
    settings.shutdown_timeout = absl::Seconds(settings.engine == EngineKind::kSwarm ? 8 : 30);
  if (settings.state_dir.empty() && settings.engine == EngineKind::kNomad) {
    settings.state_dir =
        nomad_api::StateDir(os::Environment(), os::ReadMounts().value_or(core::MountTable()));
  }
  if (settings.state_dir.empty()) {
    settings.state_dir = IsManagedPlugin(settings)
                             ? std::string(kPropagatedMount) + core::kStateFolder
                             : HostStateDir(settings.listen);
  }
}

core::EngineFactory EngineFor(const config::Settings& settings, loop::Loop& loop,
                              csi::Keyring& keyring) {
  if (settings.engine == EngineKind::kSwarm) return swarm_api::Factory(settings, loop);
  if (settings.engine == EngineKind::kNomad)
    return nomad_api::Factory(settings, loop, SecretsIn(keyring));
  return core::GenericFactory({swarm::kLayout, nomad::kLayout});
}

std::shared_ptr<const mover::Platform> PlatformFor(const config::Settings& settings,
                                                   csi::Keyring& keyring,
                                                   const core::Standing& standing) {
  if (settings.engine == EngineKind::kNomad) {
    const auto secrets = [known = SecretsIn(keyring)](const auto& csi_id, const auto& name) {
      return known.For(csi_id, tasks::SplitName(name));
    };
    return mover::MakeNomadPlatform(nomad_api::AccessFrom(os::Environment()), secrets);
  }
  // The shim has seen the cluster through it.
  const http::Endpoint docker =
      swarm_api::DockerOf(settings).value_or(http::Endpoint()).value_or(http::Endpoint());
  return standing.standalone ? mover::MakeHostPlatform(docker, standing.driver, settings.state_dir)
                             : mover::MakeSwarmPlatform(docker, standing.driver);
}

}  // namespace shim::serve
