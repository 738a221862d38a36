#include "storage/backup.h"

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "storage/connection.h"
#include "storage/data_directory.h"
#include "storage/schema.h"

namespace mutant::storage {

absl::StatusOr<std::string> RestoreBackup(const std::string& backup_path,
                                          const std::string& directory) {
  namespace fs = std::filesystem;
  try {
    if (fs::file_size(backup_path) == 0)
      return absl::FailedPreconditionError(backup_path + " is empty");
    ASSIGN_OR_RETURN(const FileDescriptor lock, LockDirectory(directory));
    const std::string path = GetStorePath(directory);
    const std::string staging_path = path + ".incoming";
    ASSIGN_OR_RETURN(const std::unique_ptr<Connection> source,
                     Connection::Open(backup_path, /*writable=*/false));
    absl::Status status = ValidateDatabase(*source);
    if (status.ok()) status = CopyStore(*source, staging_path);
    if (!status.ok())
      return absl::Status(status.code(),
                          absl::StrCat(backup_path, ": ", status.message()));

    {
      // A token may have been rotated since the backup. Clear the digests; sync
      // repopulates them from the token Secrets.
      ASSIGN_OR_RETURN(const std::unique_ptr<Connection> copy,
                       Connection::Open(staging_path, /*writable=*/true));
      copy->Execute(
          "UPDATE resources SET token_digest = '' WHERE cr_uid != ''");
      // The store ID lets a restarted mutantd reclaim its Lease. A copy must
      // not
      // reclaim it from the original, which may still be running.
      copy->Execute("UPDATE store SET id = lower(hex(randomblob(8)))");
      RETURN_IF_ERROR(copy->TakeError());
    }

    std::string archive_directory;
    if (fs::exists(path)) {
      archive_directory =
          absl::StrCat(directory, "/replaced-",
                       absl::FormatTime("%Y%m%dT%H%M%E3S", absl::Now(),
                                        absl::UTCTimeZone()));
      fs::create_directory(archive_directory);
      for (const char* suffix : {"", "-journal", "-wal", "-shm"}) {
        if (fs::exists(path + suffix))
          fs::rename(path + suffix, GetStorePath(archive_directory) + suffix);
      }
    }
    for (const char* suffix : {"-journal", "-wal", "-shm"})
      fs::remove(path + suffix);
    RETURN_IF_ERROR(RenameDurably(staging_path, path));
    return archive_directory;
  } catch (const fs::filesystem_error& error) {
    return absl::ErrnoToStatus(error.code().value(), error.path1().string());
  }
}

}  // namespace mutant::storage
