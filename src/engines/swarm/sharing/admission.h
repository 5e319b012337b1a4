#pragma once

#include <map>
#include <set>

#include "engines/swarm/state/view.h"

namespace shim::swarm {

// Where one volume should have holders. Swarm checks a volume's scope and sharing only against the
// tasks that it counts, and it does not count global ones, so this does.
struct Admission {
  std::set<Holder> holders;
  std::map<std::string, std::string> refused;  // Why, by node.
};

// `held` are the volume's holders now. `stranded` are the nodes where Swarm has forgotten to
// publish it for a task that it does count.
Admission Admit(const ClusterView& view, const Volume& volume, const std::set<Holder>& held,
                const std::set<std::string>& stranded);

}  // namespace shim::swarm
