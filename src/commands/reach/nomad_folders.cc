#include "commands/reach/nomad_folders.h"

#include <absl/strings/str_cat.h>

#include <filesystem>

#include "commands/reach/relay.h"
#include "engines/nomad/api/exec.h"
#include "lib/docker/own_image.h"
#include "lib/os/file.h"

namespace shim::reach {
namespace {

using http::Json;
using http::Text;

// In the task's folder. The number is its format: a line for the kernel, then the state folder.
constexpr char kScript[] = "/.csi-shim-relay.1";

// By ID. A plugin's own list of allocations has only those of one namespace.
absl::StatusOr<std::map<std::string, Json>> RunningAllocations(const nomad_api::Session& nomad) {
  const nomad_api::Call list = {.what = "list allocations",
                                .right = "read-job in the plugins' namespace",
                                .path = "/v1/allocations",
                                .query = {{"namespace", "*"},
                                          {"task_states", "false"},
                                          {"filter", R"(ClientStatus == "running")"}}};
  std::map<std::string, Json> running;
  const auto add = [&](const Json& stub) {
    running[Text(stub, {"ID"})] = stub;
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(nomad.List(list, add).status());
  return running;
}

}  // namespace

absl::Status OfferRelay(const std::string& task_dir, const std::string& state_dir) {
  std::error_code error;
  const std::string program = std::filesystem::read_symlink(docker::kOwnProgram, error);
  const std::string folder = error ? "" : std::filesystem::absolute(state_dir, error);
  if (error) return os::Error("cannot find this program", error.value());
  return os::ReplaceFile(task_dir + kScript, absl::StrCat("#!", program, " relay\n", folder), 0700);
}

absl::StatusOr<std::string> StateDirInScript(const std::string& script) {
  ASSIGN_OR_RETURN(const std::string text, os::ReadFile(script, 1 << 16));
  return text.substr(text.find('\n') + 1);
}

absl::StatusOr<Folders> NomadFolders::FoldersOf(const std::string& plugin, const Json& stub) {
  const std::string id = Text(stub, {"ID"});
  if (const auto known = by_allocation_.find({id, plugin}); known != by_allocation_.end())
    return known->second;
  const std::string group = Text(stub, {"TaskGroup"});
  Json& tasks = tasks_by_group_[http::Dump(
      {stub["Namespace"], stub["JobID"], http::Number(stub, {"JobVersion"}), group})];
  if (tasks.is_null()) {
    ASSIGN_OR_RETURN(const Json allocation,
                     nomad_->Get({.what = "read an allocation of the plugin " + plugin,
                                  .right = "read-job",
                                  .path = "/v1/allocation/" + http::Escape(id),
                                  .query = {{"namespace", Text(stub, {"Namespace"})}}}));
    for (const Json& one : http::Items(allocation, {"Job", "TaskGroups"})) {
      if (Text(one, {"Name"}) == group) tasks = http::At(one, {"Tasks"});
    }
  }
  Folders& folders = by_allocation_[{id, plugin}];
  for (const Json& task : http::Items(tasks)) {
    if (Text(task, {"CSIPluginConfig", "ID"}) != plugin) continue;
    // Without a root of its own, a task starts in the folder that has "local".
    const std::string script =
        absl::StrCat(Text(task, {"Driver"}) == "raw_exec" ? "./local" : "/local", kScript);
    folders.push_back(RemoteFolder(plugin, Text(stub, {"NodeName"}),
                                   [nomad = nomad_, id, name = Text(task, {"Name"}), script] {
                                     return nomad_api::Exec(*nomad, id, name, {script});
                                   }));
  }
  return folders;
}

absl::StatusOr<Folders> NomadFolders::List() {
  const auto id_of = [](const Json& stub) -> absl::StatusOr<std::string> {
    return Text(stub, {"ID"});
  };
  const nomad_api::Call list = {.what = "list the plugins",
                                .right = "plugin:read",
                                .path = "/v1/plugins",
                                .query = {{"type", "csi"}}};
  ASSIGN_OR_RETURN(const auto plugins, nomad_->ListOf<std::string>(list, id_of));
  if (plugins.empty()) return Folders();
  ASSIGN_OR_RETURN(const auto running, RunningAllocations(*nomad_));
  Folders all;
  bool hidden = false;
  for (const std::string& id : plugins) {
    ASSIGN_OR_RETURN(const Json plugin, nomad_->Get({.what = "read the plugin " + id,
                                                     .right = "plugin:read",
                                                     .path = "/v1/plugin/csi/" + http::Escape(id)},
                                                    "plugin not found"));
    std::set<std::string> allocations;  // One may be both controller and node.
    for (const char* role : {"Controllers", "Nodes"}) {
      for (const auto& [node, instance] : http::Members(plugin, {role}))
        allocations.insert(Text(instance, {"AllocID"}));
    }
    for (const std::string& allocation : allocations) {
      hidden |= !running.contains(allocation);
      if (!running.contains(allocation)) continue;
      ASSIGN_OR_RETURN(const Folders folders, FoldersOf(id, running.at(allocation)));
      all.insert(all.end(), folders.begin(), folders.end());
    }
  }
  if (!all.empty() || !hidden) return all;
  return absl::PermissionDeniedError(
      "no allocation of a plugin is seen to run: if one does, the token lacks read-job in its "
      "namespace");
}

}  // namespace shim::reach
