#include "engines/swarm/state/named_users.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

namespace shim::swarm {
namespace {

template <typename T>
const T* Find(const std::vector<T>& list, const std::string& id) {
  const auto found = std::ranges::find(list, id, &T::id);
  return found == list.end() ? nullptr : &*found;
}

// By what stands between the braces.
core::Context ValuesFor(const Cluster& cluster, const Task& task) {
  const std::string slot = task.slot == 0 ? task.node_id : std::to_string(task.slot);
  core::Context values = {{".Service.ID", task.service_id},
                          {".Task.ID", task.id},
                          {".Task.Slot", slot},
                          {".Node.ID", task.node_id}};
  if (const Node* node = Find(*cluster.nodes, task.node_id)) values[".Node.Hostname"] = node->name;
  if (const Service* service = Find(*cluster.services, task.service_id)) {
    values[".Service.Name"] = service->name;
    values[".Task.Name"] = absl::StrCat(service->name, ".", slot, ".", task.id);
    for (const auto& [key, value] : service->labels) {
      values[".Service.Labels." + key] = value;
      values["index .Service.Labels \"" + key + "\""] = value;
    }
  }
  return values;
}

// Gives the first action that it does not know, or an empty text.
std::string Expand(std::string& text, const core::Context& values) {
  for (size_t at = text.find("{{"); at != std::string::npos; at = text.find("{{", at)) {
    const size_t end = text.find("}}", at);
    if (end == std::string::npos) return text.substr(at);
    const std::string action = text.substr(at + 2, end - at - 2);
    const auto value =
        values.find(absl::StrJoin(absl::StrSplit(action, ' ', absl::SkipEmpty()), " "));
    if (value == values.end()) return "{{" + action + "}}";
    text.replace(at, end + 2 - at, value->second);
    at += value->second.size();
  }
  return "";
}

bool IsUnresolved(const NamedMount& mount) {
  const auto has_one = [](const auto& option) { return absl::StrContains(option.second, "{{"); };
  return mount.name.empty() || absl::StrContains(mount.name, "{{") ||
         std::ranges::any_of(mount.options, has_one);
}

void Resolve(NamedMount& mount, const core::Context& values) {
  std::string unknown = Expand(mount.name, values);
  for (auto& [key, value] : mount.options) {
    if (unknown.empty()) unknown = Expand(value, values);
  }
  if (!unknown.empty()) mount.error = "the shim cannot expand " + unknown;
  if (mount.name.empty()) mount.error = "the volume has no name";
}

Task TaskFor(const Cluster& cluster, const ContainerClaim& claim) {
  const Node* node = Find(*cluster.nodes, claim.node_id);
  return {.id = claim.container_id.empty() ? claim.config_id : claim.container_id,
          .service_id = claim.config_id,
          .node_id = claim.node_id,
          .progress = claim.running ? Progress::kRunning : Progress::kAssigned,
          .wanted = node != nullptr && node->up,
          .state = claim.running ? "running" : "preparing",
          .created = absl::InfiniteFuture(),  // It counts from when it is first seen.
          .named = {{claim.volume, claim.writes}},
          .container = claim.container.empty() ? "a new container" : claim.container};
}

}  // namespace

Cluster WithNamedUsers(Cluster cluster) {
  const auto needs_it = [](const Task& task) {
    return !task.node_id.empty() && std::ranges::any_of(task.named, IsUnresolved);
  };
  if (cluster.claims->empty() && std::ranges::none_of(*cluster.tasks, needs_it)) return cluster;
  auto tasks = std::make_shared<std::vector<Task>>(*cluster.tasks);
  for (Task& task : *tasks) {
    if (!needs_it(task)) continue;
    const core::Context values = ValuesFor(cluster, task);
    for (NamedMount& mount : task.named) Resolve(mount, values);
  }
  for (const ContainerClaim& claim : *cluster.claims) tasks->push_back(TaskFor(cluster, claim));
  cluster.tasks = std::move(tasks);
  return cluster;
}

}  // namespace shim::swarm
