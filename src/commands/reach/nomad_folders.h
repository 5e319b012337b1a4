#pragma once

#include "commands/reach/folder.h"
#include "engines/nomad/api/session.h"

namespace shim::reach {

// For a shim that is a Nomad task: leaves a script there that runs its relay. A command cannot know
// the path of the shim in that task, and must never run a bare plugin in its place.
absl::Status OfferRelay(const std::string& task_dir, const std::string& state_dir);
// The state folder that such a script names.
absl::StatusOr<std::string> StateDirInScript(const std::string& script);

// The folders of all tasks that run a plugin. Each one's relay is a command in that task.
class NomadFolders {
 public:
  explicit NomadFolders(const nomad_api::Access& access)
      : nomad_(std::make_shared<nomad_api::Session>(access)) {}

  // An allocation keeps its folder, and so its connection, from one call to the next.
  absl::StatusOr<Folders> List();

 private:
  absl::StatusOr<Folders> FoldersOf(const std::string& plugin, const http::Json& stub);

  const std::shared_ptr<const nomad_api::Session> nomad_;
  std::map<std::pair<std::string, std::string>, Folders> by_allocation_;  // And plugin.
  std::map<std::string, http::Json> tasks_by_group_;
};

}  // namespace shim::reach
