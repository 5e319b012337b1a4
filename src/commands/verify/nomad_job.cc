#include "commands/verify/nomad_job.h"

#include <absl/strings/str_join.h>

namespace shim::verify {
namespace {

using http::Json;

constexpr char kTask[] = "verify";
constexpr char kNodeId[] = "${node.unique.id}";

}  // namespace

Json JobSpec(const std::string& id, const Task& work, const std::string& volume,
             const std::string& image, const Json& node) {
  const Json task = {
      {"Name", kTask},
      {"Driver", "docker"},
      {"Config",
       {{"image", image},
        {"args", Json::array({"sh", "-c", Script(work, kMountPoint)})},
        {"network_mode", "none"}}},
      {"VolumeMounts", Json::array({{{"Volume", "scratch"}, {"Destination", kMountPoint}}})},
      {"Resources", {{"CPU", 20}, {"MemoryMB", 32}}}};
  const Json request = {{"Name", "scratch"},
                        {"Type", "csi"},
                        {"Source", volume},
                        {"AccessMode", kAccessMode},
                        {"AttachmentMode", kAttachmentMode}};
  const Json group = {{"Name", kTask},
                      {"RestartPolicy", {{"Attempts", 0}, {"Mode", "fail"}}},
                      {"ReschedulePolicy", {{"Attempts", 0}, {"Unlimited", false}}},
                      {"Volumes", {{"scratch", request}}},
                      {"Tasks", Json::array({task})}};
  const Json pin = {{"LTarget", kNodeId}, {"Operand", "="}, {"RTarget", http::Text(node, {"ID"})}};
  Json job = {{"ID", id},
              {"Type", "batch"},
              {"Datacenters", Json::array({http::Text(node, {"Datacenter"})})},
              {"Constraints", Json::array({pin})},
              {"TaskGroups", Json::array({group})}};
  if (const std::string pool = http::Text(node, {"NodePool"}); !pool.empty())
    job["NodePool"] = pool;
  return job;
}

std::optional<Finding> FindingIn(const Json& allocation) {
  for (const Json& event : http::Items(allocation, {"TaskStates", kTask, "Events"})) {
    if (http::Text(event, {"Type"}) == "Terminated")
      return FindingOf(http::Number(event, {"ExitCode"}));
  }
  return std::nullopt;
}

std::string AllocationWords(const Json& allocation) {
  std::string words = http::Text(allocation, {"ClientDescription"});
  for (const Json& event : http::Items(allocation, {"TaskStates", kTask, "Events"})) {
    const std::string type = http::Text(event, {"Type"});
    const int64_t exit = type == "Terminated" ? http::Number(event, {"ExitCode"}) : 0;
    words = http::Text(event, {"DisplayMessage"});
    // What follows these says only that the task is not restarted.
    if (exit != 0 || type == "Driver Failure" || http::Flag(event, {"FailsTask"})) break;
  }
  return words;
}

std::string PlacementFailure(const Json& evaluation) {
  const Json& metrics = http::At(evaluation, {"FailedTGAllocs", kTask});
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

}  // namespace shim::verify
