#include "engines/swarm/explain/versions.h"

namespace shim::swarm {

core::KnownFaults KnownFaults() {
  using enum core::KnownFault::Severity;
  constexpr base::Version kAlways = {0, 0, 0};
  constexpr base::Version kNotYet = {9999, 0, 0};
  return {"Docker",
          {
              {kAlways,
               {23, 0, 0},
               kProblem,
               "has no cluster volumes",
               "upgrade Docker to 28.5 or later"},
              {{23, 0, 0},
               {25, 0, 0},
               kNote,
               "frees a removed service's volumes only when it next schedules a task (moby#45547)",
               "none needed on a manager whose shim has the Docker socket: it wakes the scheduler"},
              {{26, 1, 0},
               {28, 2, 0},
               kProblem,
               "cannot use CSI plugins in a swarm: \"plugin does not implement PluginAddr\" "
               "(moby#48133)",
               "upgrade Docker to 28.5 or later; no shim can mend this"},
              {{23, 0, 0},
               {23, 0, 2},
               kWarning,
               "cannot publish the volumes of a plugin that has no stage step",
               "upgrade Docker to 28.5 or later"},
              {{23, 0, 0},
               {23, 0, 5},
               kWarning,
               "can send an attach that names no node, which the shim refuses",
               "upgrade Docker to 28.5 or later"},
              {{23, 0, 0},
               kNotYet,
               kNote,
               "never unstages (swarmkit#3178), skips attaches after a manager's restart "
               "(swarmkit#3276), "
               "starts no global task that has a volume, and leaves volumes on removed nodes",
               "none needed: the shim makes up for these"},
          }};
}

}  // namespace shim::swarm
