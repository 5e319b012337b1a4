#pragma once

#include "core/model/records.h"
#include "proxy/sqlite/database.h"

// The ledger's tables. docs/internals/ledger.md describes them.
namespace shim::sqlite {

inline constexpr int kFormat = 1;

// 0 for a database that is still empty, DATA_LOSS for one that is no ledger.
absl::StatusOr<int64_t> FormatOf(Database& database);

absl::Status CreateTables(Database& database);
absl::StatusOr<core::Records> Load(Database& database);
// One transaction. After a failure, close the database to roll it back.
absl::Status Commit(Database& database, const core::Changes& changes);

}  // namespace shim::sqlite
