#pragma once

#include <absl/status/statusor.h>

#include "core/model/records.h"
#include "lib/async/future.h"

namespace shim::core {

// The core has one request open at a time, and repeats one that failed.
class LedgerStorage {
 public:
  virtual ~LedgerStorage() = default;
  // Fails while another shim holds the ledger, or the disk is unusable.
  virtual async::Future<absl::StatusOr<std::shared_ptr<const Records>>> Open() = 0;
  // All or nothing. A failure makes the next Open say `behind`, until a write has succeeded.
  // DATA_LOSS means that the ledger was set aside: the core then writes all that it knows.
  virtual async::Future<absl::Status> Write(Changes changes) = 0;

  // While there is a gap, calls have passed that are not written yet, and an Open by any other
  // process says `behind`. This does not wait behind a write, and needs no Open.
  virtual async::Future<> SetGap(bool gap) = 0;
};

}  // namespace shim::core
