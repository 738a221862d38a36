#ifndef STORAGE_BACKUP_H_
#define STORAGE_BACKUP_H_

#include <string>

#include "absl/status/statusor.h"

namespace mutant::storage {

// Replaces the store in `directory` with the backup at `backup_path`. Moves the
// existing store to a new subdirectory and returns that subdirectory's path, or
// "" if there was no store.
//
// FAILED_PRECONDITION: a mutantd has locked `directory`, or the backup is
// empty, another application's database, or of a newer schema version.
// DATA_LOSS: the backup is corrupt. Neither modifies the existing store.
absl::StatusOr<std::string> RestoreBackup(const std::string& backup_path,
                                          const std::string& directory);

}  // namespace mutant::storage

#endif  // STORAGE_BACKUP_H_
