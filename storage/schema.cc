
#include "storage/schema.h"

#include <array>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace mutant::storage {
namespace {

constexpr int64_t kApplicationId = 0x6D757464;  // "mutd"

// Entry N migrates the schema from version N to N + 1. Never edit a released
// entry; append a new one.
//
// SQL names that differ from their C++ counterparts:
//   anchor           SyncCursor::cluster_id
//   synced           SyncCursor::synced_revision
//   offered          SyncCursor::sent_revision
//   offered_after    SyncCursor::resource_version_before_create
//   obstacle_reason  SyncReport::sync_error_reason
//   obstacle         SyncReport::sync_error_message
//   deletions        PendingDeletion
//   receipts         IdempotencyRecord (`answer` is its `response`)
//   swept_sequence   the highest sequence that DeleteExpiredRows has purged
constexpr std::array kMigrations = {R"sql(
CREATE TABLE store (
  id               TEXT NOT NULL,
  swept_sequence   INTEGER NOT NULL  -- Deletes up to here are forgotten.
) STRICT;
INSERT INTO store VALUES (lower(hex(randomblob(8))), 0);

CREATE TABLE epochs (
  id               TEXT NOT NULL UNIQUE,
  last_sequence    INTEGER NOT NULL
) STRICT;
INSERT INTO epochs VALUES (lower(hex(randomblob(8))), 0);

CREATE TABLE resources (
  id               INTEGER PRIMARY KEY,
  kind             TEXT NOT NULL,
  namespace        TEXT NOT NULL,
  name             TEXT NOT NULL,
  revision         INTEGER NOT NULL,
  sequence         INTEGER NOT NULL,
  deleted          INTEGER NOT NULL,
  create_time      INTEGER NOT NULL,  -- Times are microseconds since 1970.
  base             TEXT NOT NULL,
  base_number      INTEGER NOT NULL,  -- Counts the changes of `base`.
  cr_uid           TEXT NOT NULL DEFAULT '',
  anchor           TEXT NOT NULL DEFAULT '',
  synced           INTEGER NOT NULL DEFAULT 0,
  offered          INTEGER NOT NULL DEFAULT 0,
  offered_after    INTEGER NOT NULL DEFAULT 0,
  token_digest     TEXT NOT NULL DEFAULT '',
  obstacle_reason  TEXT NOT NULL DEFAULT '',
  obstacle         TEXT NOT NULL DEFAULT '',
  status_revision  INTEGER NOT NULL DEFAULT 0,
  status           TEXT NOT NULL DEFAULT '',
  UNIQUE (kind, namespace, name)
) STRICT;
CREATE INDEX resources_by_sequence ON resources (sequence);
CREATE INDEX resources_by_token ON resources (token_digest) WHERE token_digest != '';

CREATE TABLE revisions (
  resource         INTEGER NOT NULL,
  number           INTEGER NOT NULL,
  base_number      INTEGER NOT NULL,
  ends_base        INTEGER NOT NULL,  -- The next revision has another base.
  incarnation      TEXT NOT NULL,
  author           TEXT NOT NULL,
  action           TEXT NOT NULL,
  time             INTEGER NOT NULL,
  body             TEXT NOT NULL,
  UNIQUE (resource, number)
) STRICT;

CREATE TABLE deletions (
  kind             TEXT NOT NULL,
  namespace        TEXT NOT NULL,
  name             TEXT NOT NULL,
  incarnation      TEXT NOT NULL,
  cr_uid           TEXT NOT NULL,
  orphan           INTEGER NOT NULL,
  time             INTEGER NOT NULL,
  PRIMARY KEY (kind, namespace, name, incarnation)
) STRICT, WITHOUT ROWID;

CREATE TABLE receipts (
  id               TEXT NOT NULL UNIQUE,
  request_digest   TEXT NOT NULL,
  time             INTEGER NOT NULL,
  answer           TEXT NOT NULL
) STRICT;
)sql",
                                    R"sql(
ALTER TABLE resources ADD COLUMN failed_bases TEXT NOT NULL DEFAULT '';
ALTER TABLE resources ADD COLUMN retry_count INTEGER NOT NULL DEFAULT 0;
)sql"};

constexpr int64_t kSchemaVersion = kMigrations.size();

}  // namespace

absl::Status ValidateDatabase(Connection& connection) {
  const int64_t application_id = connection.QueryInt("PRAGMA application_id");
  const int64_t version = connection.QueryInt("PRAGMA user_version");
  const int64_t schema_object_count =
      connection.QueryInt("SELECT count(*) FROM sqlite_schema");
  RETURN_IF_ERROR(connection.TakeError());
  if (schema_object_count > 0 && application_id != kApplicationId) {
    return absl::FailedPreconditionError(
        "the database belongs to another application");
  }
  if (version > kSchemaVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("the store has schema version ", version,
                     ", but this mutantd supports at most version ",
                     kSchemaVersion, "; run a newer mutantd"));
  }
  const std::string check_result =
      connection.QueryText("PRAGMA quick_check(1)");
  RETURN_IF_ERROR(connection.TakeError());
  if (check_result != "ok")
    return absl::DataLossError(
        absl::StrCat("the store is corrupt: ", check_result));
  return absl::OkStatus();
}

absl::Status MigrateSchema(Connection& connection) {
  connection.ExecuteScript(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
  const int64_t version = connection.QueryInt("PRAGMA user_version");
  if (version < kSchemaVersion) {
    connection.ExecuteScript("BEGIN IMMEDIATE");
    for (int64_t step = version; step < kSchemaVersion; ++step)
      connection.ExecuteScript(kMigrations.at(step));
    connection.ExecuteScript(
        absl::StrCat("PRAGMA application_id = ", kApplicationId,
                     "; PRAGMA user_version = ", kSchemaVersion, "; COMMIT"));
  }
  return connection.TakeError();
}

}  // namespace mutant::storage
