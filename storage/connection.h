#ifndef STORAGE_CONNECTION_H_
#define STORAGE_CONNECTION_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "SQLiteCpp/Database.h"
#include "SQLiteCpp/Statement.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace mutant::storage {

// One SQLite connection with its prepared statements. Not thread-safe.
//
// Errors are sticky: after the first one, and until TakeError, statements are
// no-ops and queries return no rows. Callers therefore need not check each
// statement, and cannot write outside a transaction that SQLite rolled back.
class Connection {
 public:
  using Value = std::variant<int64_t, std::string_view>;
  using Values = std::initializer_list<Value>;

  class Row {
   public:
    explicit Row(SQLite::Statement& statement) : statement_(statement) {}
    // Each call reads one column and advances to the next.
    int64_t ReadInt() { return statement_.getColumn(column_++).getInt64(); }
    std::string ReadText() {
      return statement_.getColumn(column_++).getString();
    }
    absl::Time ReadTime() { return absl::FromUnixMicros(ReadInt()); }

   private:
    SQLite::Statement& statement_;
    int column_ = 0;
  };

  static absl::StatusOr<std::unique_ptr<Connection>> Open(
      const std::string& path, bool writable);

  // Calls `visit` for each row, until it returns false.
  void Query(std::string_view sql, Values values,
             absl::FunctionRef<bool(Row&)> visit);
  void Execute(std::string_view sql, Values values = {});
  // Return the first column of the first row, or 0 or "" if there are no rows.
  int64_t QueryInt(std::string_view sql, Values values = {});
  std::string QueryText(std::string_view sql, Values values = {});
  // Executes one or more statements without caching them.
  void ExecuteScript(const std::string& sql);

  // Returns and clears the sticky error.
  // RESOURCE_EXHAUSTED: the disk is full. DATA_LOSS: the file is corrupt.
  // UNAVAILABLE: any other failure.
  absl::Status TakeError() { return std::exchange(error_, absl::OkStatus()); }
  bool ok() const { return error_.ok(); }

  // Rolls back the open transaction, if any, and clears the sticky error.
  void Rollback();

 private:
  Connection(const std::string& path, int flags)
      : database_(path, flags, /*aBusyTimeoutMs=*/5000) {}

  SQLite::Database database_;
  absl::flat_hash_map<std::string, std::unique_ptr<SQLite::Statement>>
      statements_;
  absl::Status error_;
};

}  // namespace mutant::storage

#endif  // STORAGE_CONNECTION_H_
