#pragma once

#include <map>

#include "commands/inspect/inventory.h"

namespace shim::inspect {

// A Nomad node plugin's shim has no token, so it cannot know where its controllers run or whether
// they attach. The operator's own NOMAD_ADDR and NOMAD_TOKEN can tell; without them nothing is
// asked.
class NomadControllers {
 public:
  explicit NomadControllers(std::map<std::string, std::string> environment)
      : environment_(std::move(environment)) {}

  // Adds that to the plugins that lack it. Nomad is asked once for each.
  void AddTo(std::vector<Plugin>& plugins);

 private:
  const std::map<std::string, std::string> environment_;
  std::map<std::string, api::Report> known_;  // By plugin.
};

}  // namespace shim::inspect
