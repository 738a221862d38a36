// Operations on the files in a data directory.

#ifndef STORAGE_DATA_DIRECTORY_H_
#define STORAGE_DATA_DIRECTORY_H_

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/files.h"
#include "storage/connection.h"

namespace mutant::storage {

// Creates `directory` with mode 0700 if it is missing, and locks it exclusively
// until the returned descriptor is closed.
// FAILED_PRECONDITION: the directory is already locked.
absl::StatusOr<FileDescriptor> LockDirectory(const std::string& directory);

inline std::string GetStorePath(const std::string& directory) {
  return directory + "/mutantd.db";
}

// Writes a consistent, vacuumed copy of the store to `path`, with mode 0600.
absl::Status CopyStore(Connection& source, const std::string& path);

// FAILED_PRECONDITION: `path` is a backup that was copied over a store whose
// write-ahead log (WAL) still exists. SQLite would replay that WAL into the
// backup and corrupt it.
absl::Status CheckNoStaleWal(const std::string& path);

}  // namespace mutant::storage

#endif  // STORAGE_DATA_DIRECTORY_H_
