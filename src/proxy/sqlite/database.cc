#include "proxy/sqlite/database.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_replace.h>
#include <sqlite3.h>

#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::sqlite {
namespace {

constexpr int kBusyMilliseconds = 500;

// SQLite takes a null pointer for NULL, which an empty view may hold.
const char* Start(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

int Bind(sqlite3_stmt* statement, int at, const Value& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    return sqlite3_bind_int64(statement, at, *number);
  }
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return sqlite3_bind_text64(statement, at, Start(*text), text->size(), nullptr, SQLITE_UTF8);
  }
  if (const auto* blob = std::get_if<Blob>(&value)) {
    return sqlite3_bind_blob64(statement, at, Start(blob->bytes), blob->bytes.size(), nullptr);
  }
  return sqlite3_bind_null(statement, at);
}

}  // namespace

bool Row::IsNull(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

int64_t Row::Number(int column) const { return sqlite3_column_int64(statement_, column); }

std::string Row::Text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return bytes == nullptr ? "" : std::string(bytes, sqlite3_column_bytes(statement_, column));
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::string& path, Use use) {
  std::string uri = (path.starts_with('/') ? "file://" : "file:") +
                    absl::StrReplaceAll(path, {{"%", "%25"}, {"?", "%3f"}, {"#", "%23"}});
  // Without a log no shim has it open, and an ordinary reader would leave two files behind.
  if (use == Use::kRead && !os::Exists(path + "-wal")) uri += "?immutable=1";
  const int access = use == Use::kRead ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE;
  std::unique_ptr<Database> database(new Database(path));
  RETURN_IF_ERROR(
      database->Check(sqlite3_open_v2(uri.c_str(), &database->connection_,
                                      access | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, nullptr)));
  sqlite3_busy_timeout(database->connection_, kBusyMilliseconds);
  return database;
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

absl::Status Database::Check(int result) const {
  if (result == SQLITE_OK || result == SQLITE_DONE) return absl::OkStatus();
  const int kind = result & 0xff;
  const bool latest = (sqlite3_errcode(connection_) & 0xff) == kind;
  const std::string text =
      path_ + ": " + (latest ? sqlite3_errmsg(connection_) : sqlite3_errstr(result));
  switch (kind) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    case SQLITE_ERROR:
    case SQLITE_CONSTRAINT:
      return absl::DataLossError(text);
    case SQLITE_FULL:
      return absl::ResourceExhaustedError(text);
    default:
      return absl::UnavailableError(text);
  }
}

absl::StatusOr<sqlite3_stmt*> Database::Prepare(const char* sql) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr) {
    RETURN_IF_ERROR(Check(sqlite3_prepare_v2(connection_, sql, -1, &statement, nullptr)));
  }
  return statement;
}

absl::Status Database::Script(const std::string& sql) {
  return Check(sqlite3_exec(connection_, sql.c_str(), nullptr, nullptr, nullptr));
}

absl::Status Database::Run(const char* sql, std::initializer_list<Value> values) {
  ASSIGN_OR_RETURN(sqlite3_stmt * statement, Prepare(sql));
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  int at = 0;
  for (const Value& value : values) RETURN_IF_ERROR(Check(Bind(statement, ++at, value)));
  return Check(sqlite3_step(statement));
}

absl::Status Database::Query(const char* sql, absl::FunctionRef<absl::Status(const Row&)> visit) {
  ASSIGN_OR_RETURN(sqlite3_stmt * statement, Prepare(sql));
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  int result = SQLITE_OK;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) RETURN_IF_ERROR(visit(Row(statement)));
  return Check(result);
}

absl::StatusOr<int64_t> Database::Number(const char* sql) {
  int64_t number = 0;
  RETURN_IF_ERROR(Query(sql, [&number](const Row& row) {
    number = row.Number(0);
    return absl::OkStatus();
  }));
  return number;
}

absl::Status Database::SyncLog() {
  sqlite3_file* log = nullptr;
  RETURN_IF_ERROR(Check(sqlite3_file_control(connection_, "main", SQLITE_FCNTL_JOURNAL_POINTER,
                                             static_cast<void*>(&log))));
  if (log == nullptr || log->pMethods == nullptr) {
    return absl::UnavailableError(path_ + ": its file system does not allow a write-ahead log");
  }
  return Check(log->pMethods->xSync(log, SQLITE_SYNC_NORMAL | SQLITE_SYNC_DATAONLY));
}

bool Database::HasMoved() {
  int moved = 0;
  sqlite3_file_control(connection_, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

void Database::LeaveAsItIs() {
  sqlite3_db_config(connection_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

}  // namespace shim::sqlite
