#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace shim::sqlite {

struct Blob {
  std::string_view bytes;
};
using Value = std::variant<std::nullptr_t, int64_t, std::string_view, Blob>;

class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
  bool IsNull(int column) const;
  int64_t Number(int column) const;
  std::string Text(int column) const;

 private:
  sqlite3_stmt* statement_;
};

// One SQLite connection. A file that is damaged, or is not what the SQL expects, gives DATA_LOSS.
class Database {
 public:
  // The file must exist. Reading leaves it and its log as they are.
  enum class Use { kRead, kWrite };
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::string& path, Use use);
  ~Database();

  absl::Status Script(const std::string& sql);
  // `sql` is a constant: it is compiled once, and found again by its address.
  absl::Status Run(const char* sql, std::initializer_list<Value> values = {});
  absl::Status Query(const char* sql, absl::FunctionRef<absl::Status(const Row&)> visit);
  absl::StatusOr<int64_t> Number(const char* sql);

  // Makes every commit so far durable, with one fsync.
  absl::Status SyncLog();
  // Whether its path now names another file, or none.
  bool HasMoved();
  // Closing will not fold the log into the file.
  void LeaveAsItIs();

 private:
  explicit Database(std::string path) : path_(std::move(path)) {}
  absl::StatusOr<sqlite3_stmt*> Prepare(const char* sql);
  absl::Status Check(int result) const;

  std::string path_;
  sqlite3* connection_ = nullptr;
  std::map<const char*, sqlite3_stmt*> statements_;
};

}  // namespace shim::sqlite
