#include "storage/connection.h"

#include <sqlite3.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace mutant::storage {
namespace {

absl::Status ConvertExceptionToStatus(const SQLite::Exception& error) {
  switch (error.getErrorCode() & 0xFF) {
    case SQLITE_FULL:
      return absl::ResourceExhaustedError(
          "the store's disk is full; free disk space and retry");
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return absl::DataLossError(
          absl::StrCat("the store is corrupt: ", error.what()));
    default:
      return absl::UnavailableError(
          absl::StrCat("store operation failed: ", error.what()));
  }
}

void BindParameters(SQLite::Statement& statement, Connection::Values values) {
  int index = 0;
  for (const Connection::Value& value : values) {
    if (const int64_t* number = std::get_if<int64_t>(&value)) {
      statement.bind(++index, *number);
    } else {
      statement.bind(++index, std::string(std::get<std::string_view>(value)));
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(
    const std::string& path, bool writable) {
  try {
    const int open_mode =
        writable ? SQLite::OPEN_READWRITE : SQLite::OPEN_READONLY;
    return std::unique_ptr<Connection>(
        new Connection(path, open_mode | SQLite::OPEN_NOMUTEX));
  } catch (const SQLite::Exception& error) {
    return ConvertExceptionToStatus(error);
  }
}

void Connection::Query(std::string_view sql, Values values,
                       absl::FunctionRef<bool(Row&)> visit) {
  if (!ok()) return;
  try {
    std::unique_ptr<SQLite::Statement>& cached_statement = statements_[sql];
    if (cached_statement == nullptr)
      cached_statement =
          std::make_unique<SQLite::Statement>(database_, std::string(sql));
    SQLite::Statement& statement = *cached_statement;
    const absl::Cleanup reset = [&] { statement.tryReset(); };
    BindParameters(statement, values);
    while (statement.executeStep()) {
      Row row(statement);
      if (!visit(row)) break;
    }
    // If iteration stopped early, some errors are reported only by reset().
    statement.reset();
  } catch (const SQLite::Exception& error) {
    error_ = ConvertExceptionToStatus(error);
  }
}

void Connection::Execute(std::string_view sql, Values values) {
  Query(sql, values, [](Row&) { return true; });
}

int64_t Connection::QueryInt(std::string_view sql, Values values) {
  int64_t result = 0;
  Query(sql, values, [&](Row& row) {
    result = row.ReadInt();
    return false;
  });
  return result;
}

std::string Connection::QueryText(std::string_view sql, Values values) {
  std::string result;
  Query(sql, values, [&](Row& row) {
    result = row.ReadText();
    return false;
  });
  return result;
}

void Connection::ExecuteScript(const std::string& sql) {
  if (!ok()) return;
  try {
    database_.exec(sql);
  } catch (const SQLite::Exception& error) {
    error_ = ConvertExceptionToStatus(error);
  }
}

void Connection::Rollback() {
  database_.tryExec("ROLLBACK");
  error_ = absl::OkStatus();
}

}  // namespace mutant::storage
