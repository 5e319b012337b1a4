#pragma once

#include <string>
#include <vector>

#include "lib/base/version.h"

namespace shim::core {

// A fault that an engine has from version `first` until version `fixed`.
struct KnownFault {
  enum class Severity { kNote, kWarning, kProblem };

  base::Version first;
  base::Version fixed;
  Severity severity;
  std::string text;  // It follows the product's name and version.
  std::string remedy;
};

struct KnownFaults {
  std::string product;
  std::vector<KnownFault> faults;
};

}  // namespace shim::core
