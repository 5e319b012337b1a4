#pragma once

#include <nlohmann/json.hpp>

#include "support/fake_http.h"

namespace shim::test {

// The replies of a swarm's leader, "node-0", in which each volume has one running task.
inline std::map<std::string, std::string> SwarmReplies(int volumes, int nodes) {
  using nlohmann::json;
  std::map<std::string, json> lists;
  for (int i = 0; i < nodes; ++i) {
    const std::string n = std::to_string(i);
    const json plugin = {{"PluginName", "disk:latest"}, {"NodeID", "csi-" + n}};
    lists["/nodes"].push_back({{"ID", "node-" + n},
                               {"Spec", {{"Role", i == 0 ? "manager" : "worker"}}},
                               {"Description", {{"Hostname", "host-" + n}, {"CSIInfo", {plugin}}}},
                               {"Status", {{"State", "ready"}}},
                               {"ManagerStatus", {{"Leader", i == 0}}}});
  }
  // What real tasks and services carry besides.
  const json padding = std::vector<std::string>(20, "SOME_VARIABLE=a value of a usual length");
  for (int i = 0; i < volumes; ++i) {
    const std::string n = std::to_string(i);
    const std::string node = "node-" + std::to_string(i % nodes);
    const json status = {
        {"NodeID", node}, {"State", "published"}, {"PublishContext", {{"device", "/dev/x"}}}};
    const json record = {
        {"ID", "volume-" + n},
        {"Spec",
         {{"AccessMode", {{"Scope", "single"}, {"Sharing", "none"}}}, {"Availability", "active"}}},
        {"PublishStatus", {status}},
        {"Info", {{"VolumeID", "vol-" + n}}}};
    lists["/volumes"]["Volumes"].push_back(
        {{"Name", "data-" + n}, {"Driver", "disk:latest"}, {"ClusterVolume", record}});
    const json mount = {{"Type", "cluster"}, {"Source", "data-" + n}, {"Target", "/data"}};
    const json spec = {{"ContainerSpec", {{"Env", padding}, {"Mounts", {mount}}}}};
    lists["/services"].push_back({{"ID", "service-" + n},
                                  {"Spec",
                                   {{"Name", "app-" + n},
                                    {"TaskTemplate", spec},
                                    {"Mode", {{"Replicated", json::object()}}}}}});
    lists["/tasks"].push_back({{"ID", "task-" + n},
                               {"ServiceID", "service-" + n},
                               {"NodeID", node},
                               {"Slot", 1},
                               {"Spec", spec},
                               {"DesiredState", "running"},
                               {"Status", {{"State", "running"}}},
                               {"Volumes", {{{"ID", "volume-" + n}, {"Target", "/data"}}}}});
  }
  lists["/configs"] = lists["/containers/json"] = json::array();
  lists["/info"] = {
      {"ServerVersion", "28.5.2"},
      {"Swarm", {{"NodeID", "node-0"}, {"LocalNodeState", "active"}, {"ControlAvailable", true}}}};
  std::map<std::string, std::string> replies = {{"/_ping", "OK"}, {"/events", ""}};
  for (const auto& [path, list] : lists) replies[path] = list.dump();
  return replies;
}

// Reads get those replies, whatever the API version; changes succeed and do nothing.
inline HttpReply ServeSwarm(const std::map<std::string, std::string>& replies,
                            const HttpCall& call) {
  if (call.method != "GET") return {.body = "{}"};
  const auto reply = replies.find(call.path.substr(call.path.starts_with("/v1.") ? 6 : 0));
  if (reply == replies.end()) return {.status = 404, .body = R"({"message": "not found"})"};
  return {.body = reply->second, .headers = {{"Swarm", "active/manager"}}};
}

}  // namespace shim::test
