#include "commands/tasks/docker_tasks.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "engines/swarm/api/session.h"
#include "engines/swarm/api/specs.h"
#include "engines/swarm/named/volumes.h"
#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::tasks {
namespace {

using http::Json;
using http::Text;

constexpr absl::Duration kRetryPause = absl::Seconds(2);
constexpr int64_t kMostTries = 30;
constexpr char kSecretsFolder[] = "/run/secrets/";
constexpr int kLastLines = 20;
constexpr int kAllLines = 1000;
constexpr absl::Duration kPullTimeout = absl::Minutes(10);
// Enough to read and write any file as it is.
constexpr std::array kCapabilities = {"CAP_CHOWN",  "CAP_DAC_OVERRIDE", "CAP_FOWNER",
                                      "CAP_FSETID", "CAP_MKNOD",        "CAP_SETFCAP"};

// Without a key, a secret goes by the last part of its name.
std::string KeyOf(const Secret& secret) {
  return secret.key.empty() ? secret.name.substr(secret.name.rfind('/') + 1) : secret.key;
}

Json EnvironmentOf(const Spec& spec) {
  Json all = Json::array({absl::StrCat(kSecretsVariable, "=", kSecretsFolder)});
  for (const auto& [key, value] : spec.environment) all.push_back(absl::StrCat(key, "=", value));
  return all;
}

Json Bind(const std::string& source, const std::string& target) {
  return {{"Type", "bind"}, {"Source", source}, {"Target", target}, {"ReadOnly", true}};
}

Json MountsOf(const Spec& spec, bool in_swarm) {
  Json mounts = Json::array();
  const Mount& mount = spec.mount;
  const bool cluster = in_swarm && !mount.local;
  if (!mount.volume.empty()) {
    // Of a cluster volume, only the scheduler heeds this flag.
    mounts.push_back({{"Type", cluster ? "cluster" : "volume"},
                      {"Source", mount.volume},
                      {"Target", kMountPoint},
                      {"ReadOnly", mount.local ? mount.read_only : mount.claims_as_reader}});
    if (!cluster) mounts.back()["VolumeOptions"]["NoCopy"] = true;
  }
  if (spec.docker_socket) mounts.push_back(Bind(kDockerSocket, kDockerSocket));
  return mounts;
}

State StateOf(const Json& task) {
  const std::string word = Text(task, {"Status", "State"});
  const std::string error = Text(task, {"Status", "Err"});
  State state = {.phase = State::kStarting,
                 .words = absl::StrCat("the task is ", word, error.empty() ? "" : ": ", error),
                 .node_id = Text(task, {"NodeID"})};
  const int64_t status = http::Number(task, {"Status", "ContainerStatus", "ExitCode"});
  if (word == "complete" || (word == "failed" && status > 0 && status < 128))
    state.exit_status = status;
  state.rejected = word == "rejected";
  if (word == "pending") state.phase = State::kUnplaced;
  if (word == "running") state.phase = State::kRunning;
  if (word == "complete" || word == "failed" || word == "rejected") {
    state.phase = State::kEnded;
  } else if (Text(task, {"DesiredState"}) == "shutdown") {
    state = {State::kEnded, std::nullopt, "its node is down or drained", state.node_id};
  }
  return state;
}

// Swarm has rejected it before it ran, for a reason that the shim ends by itself: its node has yet
// to make the image, the volume was drained for a moment, or its mount was lost.
bool DeservesAnother(const Json& task, const State& state) {
  const auto reasons = {swarm_api::kOwnImage, "volume which is being drained",
                        "/propagated-mount/"};
  return state.rejected && Text(task, {"Status", "ContainerStatus", "ContainerID"}).empty() &&
         std::ranges::any_of(
             reasons, [&](const char* words) { return absl::StrContains(state.words, words); });
}

}  // namespace

bool IsTooSlow(const absl::Status& status) {
  return absl::StrContains(status.message(), swarm::kStillAtWork);
}

absl::StatusOr<Json> SwarmTasks::ReferencesTo(const std::vector<std::string>& secrets) const {
  Json references = Json::array();
  for (const std::string& text : secrets) {
    const Secret secret = ParseSecret(text);
    const absl::StatusOr<Json> found = docker_.Get("/secrets/" + http::Escape(secret.name));
    if (absl::IsNotFound(found.status()) || secret.name.empty())
      return NoSuchSecret(secret, "secret of the swarm: see docker secret ls");
    RETURN_IF_ERROR(found.status());
    RETURN_IF_ERROR(CheckKey(KeyOf(secret)));
    references.push_back(
        {{"SecretID", Text(*found, {"ID"})},
         {"SecretName", Text(*found, {"Spec", "Name"})},
         {"File", {{"Name", KeyOf(secret)}, {"UID", "0"}, {"GID", "0"}, {"Mode", 0400}}}});
  }
  return references;
}

absl::StatusOr<std::vector<std::string>> SwarmTasks::KeysOf(
    const std::vector<std::string>& secrets) const {
  ASSIGN_OR_RETURN(const Json references, ReferencesTo(secrets));
  std::vector<std::string> keys;
  for (const Json& reference : references) keys.push_back(Text(reference, {"File", "Name"}));
  return keys;
}

absl::Status SwarmTasks::Start(const Spec& spec) const {
  Json service = swarm_api::TaskSpec(spec.name, driver_, spec.role, spec.node_id);
  Json& task = service["TaskTemplate"];
  task["RestartPolicy"] = {{"Condition", "none"}};
  if (spec.node_id.empty()) task["Placement"] = {{"Constraints", {"node.platform.os==linux"}}};
  if (spec.network) task["Networks"] = Json::array({{{"Target", "host"}}});
  Json& container = task["ContainerSpec"];
  if (!spec.image.empty()) container.update({{"Image", spec.image}, {"ReadOnly", false}});
  container.update({{"Command", spec.entrypoint},
                    {"Args", spec.arguments},
                    {"Hostname", spec.hostname},
                    {"Env", EnvironmentOf(spec)},
                    {"User", "0:0"},
                    {"CapabilityAdd", kCapabilities},
                    {"Mounts", MountsOf(spec, /*in_swarm=*/true)}});
  ASSIGN_OR_RETURN(container["Secrets"], ReferencesTo(spec.secrets));
  const absl::Status created = docker_.Post("/services/create", service).status();
  return absl::IsAlreadyExists(created) ? absl::OkStatus() : created;
}

// It also replaces a task that deserves it, because Swarm must not repeat one that has run.
absl::StatusOr<State> SwarmTasks::Look(const std::string& name) const {
  const absl::StatusOr<Json> tasks = docker_.Get("/tasks" + docker::Where({{"service", name}}));
  if (absl::IsNotFound(tasks.status())) return State();
  RETURN_IF_ERROR(tasks.status());
  // The first that has run to its end counts. Otherwise the shim may have moved it.
  const auto rank = [](const Json& task) {
    const absl::Time created = swarm_api::TimeOf(task["CreatedAt"]).value_or(absl::UnixEpoch());
    const bool exited = StateOf(task).exit_status.has_value();
    return std::pair(exited, (created - absl::UnixEpoch()) * (exited ? -1 : 1));
  };
  if (http::Items(*tasks).empty()) return State{State::kStarting, {}, "Swarm has made no task yet"};
  const Json task = std::ranges::max(http::Items(*tasks), {}, rank);
  State state = StateOf(task);
  const int64_t tries = http::Number(task, {"Spec", "ForceUpdate"});
  if (!DeservesAnother(task, state) || tries >= kMostTries) return state;
  absl::SleepFor(kRetryPause);
  ASSIGN_OR_RETURN(Json service, docker_.Get("/services/" + name));
  service["Spec"]["TaskTemplate"]["ForceUpdate"] = tries + 1;
  const int64_t version = http::Number(service, {"Version", "Index"});
  docker_.Post(absl::StrCat("/services/", name, "/update?version=", version), service["Spec"])
      .IgnoreError();
  return State{State::kStarting, {}, "trying again, as " + state.words, state.node_id};
}

absl::StatusOr<std::string> SwarmTasks::Output(const std::string& name, bool whole) const {
  return docker_.ServiceLog(name, whole ? kAllLines : kLastLines);
}

absl::StatusOr<bool> SwarmTasks::Remove(const std::string& name) const {
  RETURN_IF_ERROR(docker_.Remove("/services/" + name));
  return true;
}

absl::StatusOr<std::vector<std::string>> HostTasks::KeysOf(
    const std::vector<std::string>& secrets) const {
  std::vector<std::string> keys;
  for (const std::string& text : secrets) {
    const Secret secret = ParseSecret(text);
    if (!secret.name.starts_with('/') || !os::Exists(secret.name))
      return NoSuchSecret(secret, "file; without a swarm, a secret is a file's absolute path");
    RETURN_IF_ERROR(CheckKey(keys.emplace_back(KeyOf(secret))));
  }
  return keys;
}

absl::Status HostTasks::Provide(const std::string& image) const {
  if (image.empty()) return swarm_api::Session(docker_.endpoint(), driver_).ProvideImage();
  absl::Status present = docker_.Get("/images/" + http::Escape(image) + "/json").status();
  if (!absl::IsNotFound(present)) return present;
  // Without a tag, Docker would pull all of them.
  const bool tagged = image.find(':', image.rfind('/') + 1) != std::string::npos;
  return docker_.Transfer(
      {.method = "POST",
       .target =
           "/images/create" + http::Query({{"fromImage", tagged ? image : image + ":latest"}}),
       .timeout = kPullTimeout});
}

absl::Status HostTasks::Start(const Spec& spec) const {
  RETURN_IF_ERROR(Provide(spec.image));
  Json mounts = MountsOf(spec, /*in_swarm=*/false);
  for (const std::string& text : spec.secrets) {
    const Secret secret = ParseSecret(text);
    mounts.push_back(Bind(secret.name, kSecretsFolder + KeyOf(secret)));
  }
  Json container = {{"Image", spec.image.empty() ? swarm_api::kOwnImage : spec.image},
                    {"Cmd", spec.arguments},
                    {"Hostname", spec.hostname},
                    {"Env", EnvironmentOf(spec)},
                    {"User", "0:0"},
                    {"Labels", swarm_api::Labels(driver_, spec.role)},
                    {"Tty", true},  // Its log is then plain text.
                    {"HostConfig",
                     {{"Mounts", mounts},
                      {"NetworkMode", spec.network ? "host" : "none"},
                      {"ReadonlyRootfs", spec.image.empty()},
                      {"CapDrop", {"ALL"}},
                      {"CapAdd", kCapabilities},
                      {"LogConfig", {{"Type", "json-file"}}}}}};
  if (!spec.entrypoint.empty()) container["Entrypoint"] = spec.entrypoint;
  const std::string target = "/containers/create" + http::Query({{"name", spec.name}});
  const absl::Status created = docker_.Post(target, container, kDriverTimeout).status();
  return absl::IsAlreadyExists(created) ? absl::OkStatus() : created;
}

// It also starts a container that is only created, as a slow attach takes several tries.
absl::StatusOr<State> HostTasks::Look(const std::string& name) const {
  const std::string target = "/containers/" + name;
  const absl::StatusOr<Json> container = docker_.Get(target + "/json");
  if (absl::IsNotFound(container.status())) return State();
  RETURN_IF_ERROR(container.status());
  const std::string word = Text(*container, {"State", "Status"});
  State state = {State::kRunning, std::nullopt, "the container has " + word, swarm::kHostId};
  if (word == "created") {
    const absl::Status started = docker_.Post(target + "/start", {}, kDriverTimeout).status();
    state.phase = started.ok() || IsTooSlow(started) ? State::kStarting : State::kEnded;
    state.words = std::string(started.message());
    state.rejected = state.phase == State::kEnded;
  } else if (!http::Flag(*container, {"State", "Running"})) {
    state.phase = State::kEnded;
    const int64_t status = http::Number(*container, {"State", "ExitCode"});
    if (status < 128) state.exit_status = status;
  }
  return state;
}

absl::StatusOr<std::string> HostTasks::Output(const std::string& name, bool whole) const {
  const std::string query =
      absl::StrCat("?stdout=1&stderr=1&tail=", whole ? kAllLines : kLastLines);
  ASSIGN_OR_RETURN(const http::Response log,
                   docker_.Send({.target = "/containers/" + name + "/logs" + query}));
  return log.body;
}

absl::StatusOr<bool> HostTasks::Remove(const std::string& name) const {
  RETURN_IF_ERROR(docker_.Remove("/containers/" + name + "?force=1&v=1"));
  return true;
}

}  // namespace shim::tasks
