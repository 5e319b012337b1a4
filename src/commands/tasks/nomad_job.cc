#include "commands/tasks/nomad_job.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <set>

namespace shim::tasks {
namespace {

using http::Json;

constexpr char kNodeId[] = "${node.unique.id}";
constexpr char kSecretsFolder[] = "secrets/given/";
constexpr char kProgram[] = "/.csi-shim";

Json Bind(const std::string& source, const std::string& target) {
  return {{"type", "bind"}, {"source", source}, {"target", target}, {"readonly", true}};
}

Json ConfigOf(const Spec& spec) {
  Json config = {{"image", spec.image},
                 {"args", spec.arguments},
                 {"network_mode", spec.network ? "host" : "none"}};
  if (!spec.entrypoint.empty()) config["entrypoint"] = spec.entrypoint;
  if (!spec.hostname.empty()) config["hostname"] = spec.hostname;
  if (!spec.program.empty()) {
    config["entrypoint"] = {kProgram};
    config["mount"].push_back(Bind(spec.program, kProgram));
  }
  if (spec.docker_socket) config["mount"].push_back(Bind(kDockerSocket, kDockerSocket));
  if (spec.mount.local) {
    config["mount"].push_back({{"type", "volume"},
                               {"source", spec.mount.volume},
                               {"target", kMountPoint},
                               {"readonly", spec.mount.read_only}});
  }
  return config;
}

Json TemplatesOf(const std::string& id, const Spec& spec, const std::vector<std::string>& keys) {
  Json templates = Json::array();
  const auto add = [&](const std::string& path, const std::string& text, bool environment) {
    templates.push_back({{"DestPath", path},
                         {"EmbeddedTmpl", absl::StrCat("{{ with nomadVar \"", VariableOf(id),
                                                       "\" }}", text, "{{ end }}")},
                         {"Envvars", environment},
                         {"ChangeMode", "noop"}});
  };
  for (const std::string& key : keys) add(kSecretsFolder + key, "{{ ." + key + " }}", false);
  for (const auto& [key, value] : spec.environment)
    add("secrets/" + key, absl::StrCat(key, "={{ .", key, ".Value | toJSON }}"), true);
  return templates;
}

}  // namespace

Json JobSpec(const std::string& id, const Spec& spec, const std::vector<std::string>& keys,
             const std::vector<Json>& nodes) {
  Json task = {
      {"Name", kTaskName},
      {"Driver", "docker"},
      {"Config", ConfigOf(spec)},
      {"Env",
       {{kOutputVariable, kOutputFile}, {kSecretsVariable, absl::StrCat("/", kSecretsFolder)}}},
      {"Templates", TemplatesOf(id, spec, keys)},
      {"KillTimeout", 1'000'000'000},
      {"Resources", {{"CPU", 20}, {"MemoryMB", spec.memory_mib}}}};
  Json group = {{"Name", kTaskName},
                {"RestartPolicy", {{"Attempts", 0}, {"Mode", "fail"}}},
                {"ReschedulePolicy", {{"Attempts", 0}, {"Unlimited", false}}}};
  if (const Mount& mount = spec.mount; !mount.volume.empty() && !mount.local) {
    task["VolumeMounts"] = Json::array(
        {{{"Volume", "volume"}, {"Destination", kMountPoint}, {"ReadOnly", mount.read_only}}});
    group["Volumes"]["volume"] = {{"Name", "volume"},
                                  {"Type", "csi"},
                                  {"Source", mount.volume},
                                  {"ReadOnly", mount.claims_as_reader},
                                  {"AccessMode", mount.access_mode},
                                  {"AttachmentMode", "file-system"}};
  }
  group["Tasks"] = Json::array({task});
  Json job = {{"ID", id}, {"Type", "batch"}, {"TaskGroups", Json::array({group})}};
  std::set<std::string> datacenters;
  for (const Json& node : nodes) {
    if (!spec.node_id.empty() && http::Text(node, {"ID"}) != spec.node_id) continue;
    datacenters.insert(http::Text(node, {"Datacenter"}));
    if (const std::string pool = http::Text(node, {"NodePool"}); !pool.empty())
      job["NodePool"] = spec.node_id.empty() ? "all" : pool;
  }
  job["Datacenters"] = datacenters;
  if (!spec.node_id.empty()) {
    job["Constraints"] =
        Json::array({{{"LTarget", kNodeId}, {"Operand", "="}, {"RTarget", spec.node_id}}});
  }
  return job;
}

std::optional<int64_t> ExitStatusIn(const Json& allocation) {
  for (const Json& event : http::Items(allocation, {"TaskStates", kTaskName, "Events"})) {
    const int64_t status = http::Number(event, {"ExitCode"});
    if (http::Text(event, {"Type"}) == "Terminated" && status < 128) return status;
  }
  return std::nullopt;
}

std::string AllocationWords(const Json& allocation) {
  std::string words = http::Text(allocation, {"ClientDescription"});
  for (const Json& event : http::Items(allocation, {"TaskStates", kTaskName, "Events"})) {
    const std::string type = http::Text(event, {"Type"});
    const int64_t exit = type == "Terminated" ? http::Number(event, {"ExitCode"}) : 0;
    words = http::Text(event, {"DisplayMessage"});
    // What follows these says only that the task is not restarted.
    if (exit != 0 || type == "Driver Failure" || http::Flag(event, {"FailsTask"})) break;
  }
  return words;
}

std::string PlacementFailure(const Json& evaluation) {
  const Json& metrics = http::At(evaluation, {"FailedTGAllocs", kTaskName});
  if (metrics.is_null()) return "";
  std::vector<std::string> reasons;
  for (const auto& [filter, count] : http::Members(metrics, {"ConstraintFiltered"})) {
    // The pin rules out all other nodes, as it should.
    if (!filter.starts_with(kNodeId)) reasons.push_back(filter);
  }
  for (const auto& [dimension, count] : http::Members(metrics, {"DimensionExhausted"}))
    reasons.push_back(dimension + " is exhausted");
  for (const std::string& quota : http::Texts(metrics, {"QuotaExhausted"}))
    reasons.push_back("quota: " + quota);
  if (reasons.empty()) reasons.emplace_back("the node is not eligible");
  return "Nomad cannot place the job: " + absl::StrJoin(reasons, "; ");
}

}  // namespace shim::tasks
