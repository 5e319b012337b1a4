#pragma once

#include "core/ledger/ledger.h"
#include "core/model/request.h"

namespace shim::core {

// For how long the same request gets the same volume, and a lost create is listed.
constexpr absl::Duration kCreateMemory = absl::Minutes(15);
constexpr absl::Duration kOrphanMemory = absl::Hours(7 * 24);

// What a create or delete does to the ledger. Making it notes the intent; End notes the outcome.
class CreationChange {
 public:
  CreationChange(Ledger& ledger, const Policy& policy, const Request& request);
  void End(const Answer& answer);

 private:
  void EndCreate(const Answer& answer);
  void EndDelete(const Answer& answer);

  Ledger& ledger_;
  const Policy& policy_;
  const Request& request_;
  absl::Time began_;
  std::optional<Creation> before_;
};

// Keeps only the note of a possible orphan.
void Retire(Ledger& ledger, Creation creation);
void ExpireCreations(Ledger& ledger);

}  // namespace shim::core
