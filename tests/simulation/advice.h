#pragma once

#include <functional>

#include "core/model/report.h"
#include "models/sim.h"

namespace shim::sim {

// An operator who trusts what `status` says of each wait, in a cluster that has come to rest.
struct Advisee {
  struct Remedy {
    std::string pattern;  // A regular expression, whose group is given to `follow`.
    std::function<void(const core::Wait&, const std::string&)> follow;
  };

  std::function<std::vector<core::Wait>()> waits;
  // By cause: whether it is true. Any other cause cannot last.
  std::map<std::string, std::function<bool(const core::Wait&)>> causes;
  std::vector<Remedy> remedies;
  // Why less is promised for its volume, if that is so.
  std::function<std::string(const core::Wait&)> excuse;
  absl::Duration patience;  // With each remedy.
};

// Checks each cause and follows each remedy, which has to end its wait, until nothing waits.
void FollowAdvice(Sim& sim, const Advisee& advisee);

}  // namespace shim::sim
