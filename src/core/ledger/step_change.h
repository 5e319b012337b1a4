#pragma once

#include "core/ledger/ledger.h"
#include "core/model/request.h"

namespace shim::core {

// What one call does to the ledger's steps. Making it notes the intent, which leaves the step
// uncertain; End notes the outcome. Calls that take or undo no step change nothing.
class StepChange {
 public:
  StepChange(Ledger& ledger, const Policy& policy, const Request& request, Origin origin,
             absl::Time now);
  void End(Code code, absl::Time now);

 private:
  void EndTaking(Step step, Code code, absl::Time now);
  void EndUndoing(Step step, Code code);
  void Restore();

  Ledger& ledger_;
  const Policy& policy_;
  const Request& request_;
  Origin origin_;
  absl::Time began_;
  Level level_ = Level::kCreated;
  bool undoes_ = false;
  std::string place_;
  bool known_volume_;
  std::optional<Step> before_;
};

}  // namespace shim::core
