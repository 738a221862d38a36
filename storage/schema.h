#ifndef STORAGE_SCHEMA_H_
#define STORAGE_SCHEMA_H_

#include "absl/status/status.h"
#include "storage/connection.h"

namespace mutant::storage {

// Checks, without writing, that the database is empty or an intact store with a
// supported schema version. FAILED_PRECONDITION: the schema is newer, or the
// database belongs to another application. DATA_LOSS: it is corrupt.
absl::Status ValidateDatabase(Connection& connection);

// Enables WAL mode, and migrates a database that passed ValidateDatabase to the
// current schema version in one transaction.
absl::Status MigrateSchema(Connection& connection);

}  // namespace mutant::storage

#endif  // STORAGE_SCHEMA_H_
