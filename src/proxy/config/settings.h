#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/model/policy.h"
#include "lib/http/endpoint.h"

namespace shim::config {

enum class EngineKind { kAuto, kSwarm, kNomad, kNone };

// What a volume gets where neither the engine nor its own "csi-shim." keys say otherwise.
struct VolumeDefaults {
  std::string fs_type;
  std::string mount_flags;  // Separated by commas.
  std::string owner;        // "UID:GID"
  std::string mode;         // Octal.
};

// Everything that `serve` can be told. An empty string means "not given".
struct Settings {
  std::string listen;  // Plain paths, whichever way they were written.
  std::string upstream;
  bool private_socket_folder = false;
  std::string state_dir;
  EngineKind engine = EngineKind::kAuto;
  std::string profile;
  std::string file;  // The one that is named as "config".

  std::string trace;
  int64_t trace_file_bytes = 8 << 20;
  int trace_files = 4;  // The current one included.
  std::string metrics;
  std::string secrets_file;
  http::Url fence_url;  // Only if the policy says that there is a fence service.

  absl::Duration plugin_timeout = absl::Minutes(2);  // For the plugin's first answer.
  std::optional<absl::Duration> shutdown_timeout;    // For calls in flight, after SIGTERM.

  std::string driver;  // The plugin's name in Swarm or ID in Nomad, where it cannot be found out.
  std::string docker_host;
  std::string node_id;  // What kNodeIdMark stands for. Load makes it the host's name by default.
  absl::Duration watch_interval = absl::Seconds(2);

  core::Policy policy;
  VolumeDefaults volume;
};

// Stands for Settings::node_id in the plugin's arguments and environment. A managed plugin has one
// command line for all nodes, and may have no shell to vary it.
inline constexpr char kNodeIdMark[] = "{node-id}";

struct Sources {
  std::map<std::string, std::string> flags;  // By setting, such as "state-dir" or "config".
  std::map<std::string, std::string> environment;
  std::string plugin_name;                // Chooses the profile where none is named; may be empty.
  std::optional<std::string> other_file;  // Read in place of the one that is named; empty for none.
};

// Flags beat variables, which beat the file, which beats the profile. A wrong value is an
// INVALID_ARGUMENT that says where it stands.
absl::StatusOr<Settings> Load(const Sources& sources);

// One setting, as the flag --NAME, the key NAME in a file and a variable.
struct Description {
  std::string name;
  std::string value;     // Such as "DURATION" or "on|report|off".
  std::string fallback;  // The default as a user would write it; may be empty.
  std::string help;
  std::function<absl::Status(const std::string& text, Settings&)> set;
  bool secret = false;  // Its value is never shown.
};
// Every setting, in the order of the reference.
const std::vector<Description>& Descriptions();

// "state-dir" is CSI_SHIM_STATE_DIR.
std::string VariableOf(const std::string& name);

}  // namespace shim::config
