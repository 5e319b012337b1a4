#include "cli/versions.h"

#include <absl/strings/str_cat.h>

#include <array>
#include <optional>

#include "base/version.h"

namespace shim::cli {
namespace {

using base::Version;

struct KnownFault {
  const char* engine;
  Version first;
  Version fixed;
  admin::Level level;
  const char* text;
  const char* remedy;
};

constexpr Version kAlways = {0, 0, 0};
constexpr Version kNotYet = {9999, 0, 0};

constexpr std::array<KnownFault, 11> kKnownFaults = {{
    {"swarm",
     kAlways,
     {23, 0, 0},
     admin::Level::kProblem,
     "has no cluster volumes",
     "upgrade Docker to 28.5 or later"},
    {"swarm",
     {23, 0, 0},
     {25, 0, 0},
     admin::Level::kNote,
     "frees a removed service's volumes only when it next schedules a task (moby#45547)",
     "none needed on a manager whose shim has the Docker socket: it wakes the scheduler"},
    {"swarm",
     {26, 1, 0},
     {28, 2, 0},
     admin::Level::kProblem,
     "cannot use CSI plugins at all: \"plugin does not implement PluginAddr\" (moby#48133)",
     "upgrade Docker to 28.5 or later; no shim can mend this"},
    {"swarm",
     {23, 0, 0},
     {23, 0, 2},
     admin::Level::kWarning,
     "cannot publish the volumes of a plugin that has no stage step",
     "upgrade Docker to 28.5 or later"},
    {"swarm",
     {23, 0, 0},
     {23, 0, 5},
     admin::Level::kWarning,
     "can send an attach that names no node, which the shim refuses",
     "upgrade Docker to 28.5 or later"},
    {"swarm",
     {23, 0, 0},
     kNotYet,
     admin::Level::kNote,
     "never unstages (swarmkit#3178), skips attaches after a manager's restart (swarmkit#3276), "
     "starts no global task that has a volume, and leaves volumes on removed nodes",
     "none needed: the shim makes up for these"},
    {"nomad",
     kAlways,
     {1, 4, 0},
     admin::Level::kWarning,
     "has no Variables, so shims cannot take turns or finish each other's repairs",
     "upgrade Nomad to 1.4 or later, or run only one controller"},
    {"nomad",
     {1, 4, 0},
     {1, 6, 1},
     admin::Level::kNote,
     "sends attaches for one node to several controllers at once, and keeps the claim of a failed "
     "one",
     "none needed if the shim may write Variables: it orders them, and frees the claim"},
    {"nomad",
     {1, 6, 1},
     kNotYet,
     admin::Level::kNote,
     "runs all of a plugin's attaches one by one",
     "none: it is only slow when many allocations start together"},
    {"nomad",
     kAlways,
     {1, 11, 1},
     admin::Level::kNote,
     "can lose a volume's secrets when it is read (nomad#26766)",
     "if the plugin needs secrets, give the shim a secrets file"},
    {"nomad", kAlways, kNotYet, admin::Level::kNote,
     "leaves volumes on purged nodes, and can unstage one that is still in use (nomad#25813)",
     "none needed: the shim makes up for these"},
}};

}  // namespace

void ExamineVersion(const std::string& engine, const std::string& version,
                    api::Findings& findings) {
  const std::string product = engine == "swarm" ? "Docker" : "Nomad";
  const std::optional<Version> number = base::ParseVersion(version);
  if (!number) {
    admin::Add(findings, admin::Level::kNote, "engine",
               "the version of " + product + " is not known, so its faults were not checked",
               "give the shim access to the engine's API");
    return;
  }
  for (const KnownFault& fault : kKnownFaults) {
    if (engine != fault.engine || *number < fault.first || *number >= fault.fixed) continue;
    admin::Add(findings, fault.level, "engine",
               absl::StrCat(product, " ", version, " ", fault.text), fault.remedy);
  }
}

}  // namespace shim::cli
