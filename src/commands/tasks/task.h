#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

// Runs one task with one volume, on any engine. `verify`, copies and backups are made of these.
namespace shim::tasks {

inline constexpr char kMountPoint[] = "/volume";
inline constexpr char kDockerSocket[] = "/var/run/docker.sock";
// The folder in which the task finds each secret as a file.
inline constexpr char kSecretsVariable[] = "CSI_SHIM_TASK_SECRETS";
// If this is set, the task has to print into the file that it names. Nomad may keep no logs.
inline constexpr char kOutputVariable[] = "CSI_SHIM_TASK_OUTPUT";

struct Mount {
  std::string volume;  // Empty for none. Under Nomad, its ID in the task's namespace.
  bool local = false;  // It is one of the node's own Docker.
  bool read_only = false;
  bool claims_as_reader = false;  // Otherwise it takes the writer's place, even if it only reads.
  std::string access_mode = "single-node-writer";  // Under Nomad.
};

struct Spec {
  std::string name;  // Under Nomad, "JOB" or "JOB@NAMESPACE".
  std::string role;
  std::string node_id;  // Empty for any node that can have the volume.
  Mount mount;
  std::string image;    // Under Docker, the shim's own if this is empty.
  std::string program;  // Under Nomad, a program of the host to run in the image.
  std::vector<std::string> entrypoint;
  std::vector<std::string> arguments;
  bool network = false;  // The host's.
  bool docker_socket = false;
  std::string hostname;
  std::vector<std::string> secrets;                // The engine's, as "[KEY=]NAME".
  std::map<std::string, std::string> environment;  // Under Nomad, it does not show in the job.
  int memory_mib = 32;                             // Under Nomad.
};

struct State {
  enum Phase { kAbsent, kUnplaced, kStarting, kRunning, kEnded };

  Phase phase = kAbsent;
  std::optional<int64_t> exit_status;  // Only if it has ended by itself.
  std::string words;                   // What the engine says of it.
  std::string node_id;
  bool rejected = false;  // It has ended, and its node says that it has never run.
};

// Every call may be repeated, by another process too. An engine may also run a task twice.
class Tasks {
 public:
  virtual ~Tasks() = default;

  // Changes nothing. An error never quotes a NAME, in case the secret itself was given.
  virtual absl::StatusOr<std::vector<std::string>> KeysOf(
      const std::vector<std::string>& secrets) const = 0;

  virtual absl::Status Start(const Spec& spec) const = 0;
  virtual absl::StatusOr<State> Look(const std::string& name) const = 0;
  // The last lines that it has printed, or up to a few megabytes.
  virtual absl::StatusOr<std::string> Output(const std::string& name, bool whole) const = 0;
  // Takes the next step towards its end, and says whether nothing is left of it.
  virtual absl::StatusOr<bool> Remove(const std::string& name) const = 0;
};

struct Secret {
  std::string key;  // Empty if it is not given.
  std::string name;
};
Secret ParseSecret(const std::string& text);
// The key becomes the name of a variable and of a file.
absl::Status CheckKey(const std::string& key);
absl::Status NoSuchSecret(const Secret& secret, const std::string& what);

}  // namespace shim::tasks
