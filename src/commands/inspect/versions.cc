#include "commands/inspect/versions.h"

#include <absl/strings/str_cat.h>

#include "engines/nomad/explain/versions.h"
#include "engines/swarm/explain/versions.h"

namespace shim::inspect {

void ExamineVersion(const std::string& engine, const std::string& version,
                    api::Findings& findings) {
  constexpr std::array kLevels = {admin::Level::kNote, admin::Level::kWarning,
                                  admin::Level::kProblem};
  const auto [product, faults] = engine == "swarm" ? swarm::KnownFaults() : nomad::KnownFaults();
  const std::optional<base::Version> number = base::ParseVersion(version);
  if (!number) {
    admin::Add(findings, admin::Level::kNote, "engine",
               "the version of " + product + " is not known, so its faults were not checked",
               "give the shim access to the engine's API");
    return;
  }
  for (const core::KnownFault& fault : faults) {
    if (*number < fault.first || *number >= fault.fixed) continue;
    admin::Add(findings, kLevels.at(static_cast<size_t>(fault.severity)), "engine",
               absl::StrCat(product, " ", version, " ", fault.text), fault.remedy);
  }
}

}  // namespace shim::inspect
