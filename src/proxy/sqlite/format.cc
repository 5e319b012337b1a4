#include "proxy/sqlite/format.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <array>
#include <limits>

#include "lib/base/status.h"

namespace shim::sqlite {
namespace {

constexpr int64_t kApplicationId = 0x4353494c;  // "CSIL"

constexpr const char* kTables = R"(
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE volumes (
  id TEXT PRIMARY KEY, name TEXT NOT NULL, changed INTEGER NOT NULL, unstaged INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE steps (
  volume_id TEXT, position INTEGER, state TEXT NOT NULL, place TEXT NOT NULL,
  staging_path TEXT NOT NULL, since INTEGER NOT NULL, uncertain INTEGER NOT NULL,
  debt TEXT NOT NULL, may_land_until INTEGER NOT NULL, undone INTEGER NOT NULL,
  hearsay INTEGER NOT NULL, PRIMARY KEY (volume_id, position)
) WITHOUT ROWID;
CREATE TABLE creations (
  name TEXT PRIMARY KEY, digest TEXT NOT NULL, volume_id TEXT NOT NULL,
  sealed_answer BLOB NOT NULL, time INTEGER NOT NULL, pending INTEGER NOT NULL, lost_at INTEGER,
  hearsay INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
)";

// In the order of core::Level.
constexpr std::array<std::string_view, 4> kStates = {"created", "attached", "staged", "published"};

// A core::StepState is stored in three columns. These are in the order of the states.
struct StoredState {
  bool uncertain;
  std::string_view debt;
  bool undone;
};
constexpr std::array<StoredState, 7> kStoredStates = {{{true, "abandoned", false},
                                                       {false, "abandoned", false},
                                                       {false, "none", false},
                                                       {true, "none", false},
                                                       {false, "asked", false},
                                                       {true, "asked", false},
                                                       {true, "asked", true}}};

absl::Time TimeOf(int64_t nanos) {
  if (nanos == std::numeric_limits<int64_t>::max()) return absl::InfiniteFuture();
  if (nanos == std::numeric_limits<int64_t>::min()) return absl::InfinitePast();
  return absl::FromUnixNanos(nanos);
}

absl::StatusOr<core::Step> StepIn(const Row& row) {
  const auto* level = std::ranges::find(kStates, row.Text(2));
  const auto* state = std::ranges::find_if(kStoredStates, [&](const StoredState& one) {
    return row.Number(9) != 0 ? one.undone
                              : one.uncertain == (row.Number(6) != 0) && one.debt == row.Text(7);
  });
  if (level == kStates.end() || state == kStoredStates.end())
    return absl::DataLossError("a step has an unknown state or debt");
  return core::Step{.level = static_cast<core::Level>(level - kStates.begin()),
                    .place = row.Text(3),
                    .staging_path = row.Text(4),
                    .since = TimeOf(row.Number(5)),
                    .state = static_cast<core::StepState>(state - kStoredStates.begin()),
                    .may_land_until = TimeOf(row.Number(8)),
                    .hearsay = row.Number(10) != 0};
}

Value Flag(bool set) { return static_cast<int64_t>(set); }

absl::Status LoadVolumes(Database& database, std::vector<core::Volume>& volumes) {
  RETURN_IF_ERROR(database.Query("SELECT * FROM volumes ORDER BY id", [&](const Row& row) {
    volumes.push_back({.id = row.Text(0),
                       .name = row.Text(1),
                       .changed = TimeOf(row.Number(2)),
                       .unstaged = row.Number(3) != 0});
    return absl::OkStatus();
  }));
  auto owner = volumes.begin();
  return database.Query("SELECT * FROM steps ORDER BY volume_id, position",
                        [&](const Row& row) -> absl::Status {
                          const std::string id = row.Text(0);
                          while (owner != volumes.end() && owner->id != id) ++owner;
                          if (owner == volumes.end())
                            return absl::DataLossError("a step belongs to no volume");
                          ASSIGN_OR_RETURN(owner->steps.emplace_back(), StepIn(row));
                          return absl::OkStatus();
                        });
}

absl::Status LoadCreations(Database& database, std::vector<core::Creation>& creations) {
  return database.Query("SELECT * FROM creations ORDER BY name", [&](const Row& row) {
    creations.push_back({.name = row.Text(0),
                         .digest = row.Text(1),
                         .volume_id = row.Text(2),
                         .sealed_answer = row.Text(3),
                         .time = TimeOf(row.Number(4)),
                         .pending = row.Number(5) != 0,
                         .hearsay = row.Number(7) != 0});
    if (!row.IsNull(6)) creations.back().lost_at = TimeOf(row.Number(6));
    return absl::OkStatus();
  });
}

absl::Status Put(Database& database, const std::string& id,
                 const std::optional<core::Volume>& volume) {
  RETURN_IF_ERROR(database.Run("DELETE FROM steps WHERE volume_id = ?", {id}));
  if (!volume) return database.Run("DELETE FROM volumes WHERE id = ?", {id});
  RETURN_IF_ERROR(
      database.Run("REPLACE INTO volumes VALUES (?, ?, ?, ?)",
                   {id, volume->name, absl::ToUnixNanos(volume->changed), Flag(volume->unstaged)}));
  int64_t position = 0;
  for (const core::Step& step : volume->steps) {
    const StoredState& state = kStoredStates.at(static_cast<size_t>(step.state));
    RETURN_IF_ERROR(database.Run(
        "INSERT INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {id, position++, kStates.at(static_cast<size_t>(step.level)), step.place, step.staging_path,
         absl::ToUnixNanos(step.since), Flag(state.uncertain), state.debt,
         absl::ToUnixNanos(step.may_land_until), Flag(state.undone), Flag(step.hearsay)}));
  }
  return absl::OkStatus();
}

absl::Status Put(Database& database, const std::string& name,
                 const std::optional<core::Creation>& creation) {
  if (!creation) return database.Run("DELETE FROM creations WHERE name = ?", {name});
  const Value lost_at = creation->lost_at ? Value(absl::ToUnixNanos(*creation->lost_at)) : Value();
  return database.Run("REPLACE INTO creations VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                      {name, creation->digest, creation->volume_id, Blob{creation->sealed_answer},
                       absl::ToUnixNanos(creation->time), Flag(creation->pending), lost_at,
                       Flag(creation->hearsay)});
}

absl::Status Put(Database& database, const std::string& key,
                 const std::optional<std::string>& note) {
  return note ? database.Run("REPLACE INTO notes VALUES (?, ?)", {key, *note})
              : database.Run("DELETE FROM notes WHERE key = ?", {key});
}

}  // namespace

absl::StatusOr<int64_t> FormatOf(Database& database) {
  ASSIGN_OR_RETURN(const int64_t application, database.Number("PRAGMA application_id"));
  ASSIGN_OR_RETURN(const int64_t format, database.Number("PRAGMA user_version"));
  if (application == kApplicationId && format > 0) return format;
  ASSIGN_OR_RETURN(const int64_t tables, database.Number("SELECT count(*) FROM sqlite_master"));
  if (tables == 0) return 0;
  return absl::DataLossError("it is a database, but no ledger");
}

absl::Status CreateTables(Database& database) {
  return database.Script(absl::StrCat("BEGIN; PRAGMA application_id = ", kApplicationId,
                                      "; PRAGMA user_version = ", kFormat, ";", kTables, "COMMIT"));
}

absl::StatusOr<core::Records> Load(Database& database) {
  core::Records records;
  RETURN_IF_ERROR(database.Run("BEGIN"));
  RETURN_IF_ERROR(database.Query("PRAGMA quick_check(1)", [](const Row& row) {
    return row.Text(0) == "ok" ? absl::OkStatus() : absl::DataLossError("it fails SQLite's check");
  }));
  RETURN_IF_ERROR(
      database.Query("SELECT value FROM facts WHERE key = 'boot_id'", [&](const Row& row) {
        records.boot_id = row.Text(0);
        return absl::OkStatus();
      }));
  RETURN_IF_ERROR(LoadVolumes(database, records.volumes));
  RETURN_IF_ERROR(LoadCreations(database, records.creations));
  RETURN_IF_ERROR(database.Query("SELECT * FROM notes", [&](const Row& row) {
    records.notes.emplace(row.Text(0), row.Text(1));
    return absl::OkStatus();
  }));
  RETURN_IF_ERROR(database.Run("COMMIT"));
  return records;
}

absl::Status Commit(Database& database, const core::Changes& changes) {
  RETURN_IF_ERROR(database.Run("BEGIN IMMEDIATE"));
  if (changes.boot_id) {
    RETURN_IF_ERROR(database.Run("REPLACE INTO facts VALUES ('boot_id', ?)", {*changes.boot_id}));
  }
  for (const auto& [id, volume] : changes.volumes) RETURN_IF_ERROR(Put(database, id, volume));
  for (const auto& [name, made] : changes.creations) RETURN_IF_ERROR(Put(database, name, made));
  for (const auto& [key, note] : changes.notes) RETURN_IF_ERROR(Put(database, key, note));
  return database.Run("COMMIT");
}

}  // namespace shim::sqlite
