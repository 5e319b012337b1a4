#pragma once

#include "commands/reach/nomad_folders.h"

namespace shim::reach {

// The one that was named, or else all on this host. An error if that is none.
absl::StatusOr<Folders> LocalFolders(const std::optional<std::string>& named);

// Finds the shims that the operator means, by the variables and files of the engines' own commands.
class Finder {
 public:
  struct Choice {
    std::optional<std::string> state_dir;
    bool this_host = false;  // Nomad is then asked only if this host has no shim.
    std::map<std::string, std::string> environment;
  };

  explicit Finder(Choice choice) : choice_(std::move(choice)) {}

  // An error if there is none. An engine that fails is only warned of while there are other shims.
  // Ask again for each round, because Nomad's tasks come and go.
  absl::StatusOr<Folders> Find();

 private:
  void Begin();
  void AskDocker();
  void AskNomad();

  Choice choice_;
  bool begun_ = false;
  Folders fixed_;  // This host's and Docker's.
  std::optional<NomadFolders> nomad_;
  Folders in_nomad_;
  absl::Time nomad_asked_ = absl::InfinitePast();
  absl::Status none_here_;
  std::vector<std::string> troubles_;
};

}  // namespace shim::reach
