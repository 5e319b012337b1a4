#pragma once

#include "engines/nomad/api.h"
#include "engines/nomad/api/access.h"
#include "lib/loop/loop.h"
#include "proxy/config/secrets.h"

namespace shim::nomad_api {

// For what Nomad does not show of a volume. Both are called on any thread.
struct KnownSecrets {
  std::function<std::shared_ptr<const config::Secrets>()> file;
  // What the last call about that CSI ID has carried.
  std::function<std::map<std::string, std::string>(const std::string&)> last_seen;

  config::VolumeSecrets For(const std::string& csi_id, const nomad::VolumeName& name) const;
};

std::shared_ptr<nomad::Api> MakeClient(loop::Loop& loop, Access access, KnownSecrets secrets);

}  // namespace shim::nomad_api
