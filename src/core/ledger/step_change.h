#pragma once

#include "core/ledger/ledger.h"

namespace shim::core {

// The node or path that a call is about; empty if it is about the whole volume.
std::string PlaceOf(const Request& request);

// What one call does to the ledger's steps. Making it notes the intent, which leaves the step
// uncertain; End notes the outcome. Calls that take or undo no step leave the book alone.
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
  State state_ = State::kCreated;
  bool undoes_ = false;
  std::string place_;
  bool known_volume_;
  std::optional<Step> before_;
};

}  // namespace shim::core
