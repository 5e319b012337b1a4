#pragma once

#include "core/steward.h"

// One name makes one volume, even with a plugin that would make a second.
namespace shim::core {

constexpr absl::Duration kCreateMemory = absl::Minutes(15);
constexpr absl::Duration kOrphanMemory = absl::Hours(7 * 24);

async::Task<Answer> Create(Steward& steward, Operation& operation, Request request);
async::Task<Answer> Delete(Steward& steward, Operation& operation, Request request);

// What a create or delete does to the ledger. Making it notes the intent; End notes the outcome.
class CreationChange {
 public:
  CreationChange(Steward& steward, const Request& request);
  void End(const Answer& answer);

 private:
  void EndCreate(const Answer& answer);
  void EndDelete(const Answer& answer);

  Steward& steward_;
  const Request& request_;
  absl::Time began_;
  std::optional<Creation> before_;
};

void ExpireCreations(Ledger& ledger, absl::Time now);

}  // namespace shim::core
