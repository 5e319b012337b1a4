#include "engines/nomad/explain/versions.h"

namespace shim::nomad {

core::KnownFaults KnownFaults() {
  using enum core::KnownFault::Severity;
  constexpr base::Version kAlways = {0, 0, 0};
  constexpr base::Version kNotYet = {9999, 0, 0};
  return {
      "Nomad",
      {
          {kAlways,
           {1, 4, 0},
           kWarning,
           "has no Variables, so shims cannot order their attaches or finish each other's repairs",
           "upgrade Nomad to 1.4 or later, or run only one controller"},
          {{1, 4, 0},
           {1, 6, 1},
           kNote,
           "sends attaches for one node to several controllers at once, and keeps the claim of a "
           "failed "
           "one",
           "none needed if the shim may write Variables: it orders them, and frees the claim"},
          {{1, 6, 1},
           kNotYet,
           kNote,
           "runs all of a plugin's attaches one by one",
           "none needed: the shim lets slow ones go on in the background"},
          {kAlways,
           {1, 11, 1},
           kNote,
           "can lose a volume's secrets when it is read (nomad#26766)",
           "if the plugin needs secrets, give the shim a secrets file"},
          {{1, 9, 7},
           kNotYet,
           kNote,
           "does not unmount in a forced drain (nomad#22192)",
           "none needed if the node plugin has its rights: the shim unmounts by itself"},
          {kAlways, kNotYet, kNote,
           "leaves volumes on purged nodes, and can unstage one that is still in use (nomad#25813)",
           "none needed: the shim makes up for these"},
      }};
}

}  // namespace shim::nomad
