#pragma once

#include "engines/nomad/api.h"
#include "lib/http/json.h"
#include "proxy/config/secrets.h"

// Nomad's JSON, to and from the rules' types. An object that lacks a field which a decision rests
// on is DATA_LOSS: a default would read as "unused".
namespace shim::nomad_api {

absl::StatusOr<nomad::Volume> ListedVolume(const http::Json& object);
absl::StatusOr<nomad::Volume> WholeVolume(const http::Json& object);
absl::StatusOr<nomad::Node> NodeOf(const http::Json& object, const std::string& plugin);
absl::StatusOr<nomad::Allocation> ListedAllocation(const http::Json& object);
absl::StatusOr<nomad::Allocation> WholeAllocation(const http::Json& object);
absl::StatusOr<nomad::Job> JobOf(const http::Json& object);
absl::StatusOr<nomad::OwnTask> TaskIn(const http::Json& allocation, const std::string& task);
absl::StatusOr<nomad::Variable> VariableOf(const http::Json& object);

// The volume to register. FAILED_PRECONDITION says what the secrets file must supply.
absl::StatusOr<http::Json> Registration(const nomad::VolumeName& name, const std::string& spec,
                                        const nomad::Withheld& withheld,
                                        const config::VolumeSecrets& supplied);
http::Json Sentinel(const nomad::VolumeName& name, const std::string& plugin);

}  // namespace shim::nomad_api
