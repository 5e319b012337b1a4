#pragma once

#include <memory>
#include <string>

#include "core/ports/storage.h"
#include "core/ports/trace.h"
#include "lib/loop/loop.h"

namespace shim::sqlite {

// For start-up: refuses a ledger in a newer format by name. It writes nothing, and passes one that
// is missing, damaged or held by another shim.
absl::Status CheckFormat(const std::string& state_dir);

// The ledger in `state_dir`, on a thread of its own. Nothing is touched before Open. `loop` and
// `trace` must outlive it; `trace` is told, on the loop, when a ledger is set aside.
std::unique_ptr<core::LedgerStorage> Make(loop::Loop& loop, const std::string& state_dir,
                                          core::Trace& trace);

// What the ledger holds, whether or not a shim runs. NOT_FOUND if there is none.
absl::StatusOr<core::Records> Read(const std::string& state_dir);

}  // namespace shim::sqlite
