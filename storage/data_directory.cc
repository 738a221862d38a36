#include "storage/data_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace mutant::storage {

absl::StatusOr<FileDescriptor> LockDirectory(const std::string& directory) {
  std::error_code error;
  if (std::filesystem::create_directories(directory, error))
    chmod(directory.c_str(), 0700);
  if (error) return absl::ErrnoToStatus(error.value(), directory);
  FileDescriptor lock(
      open((directory + "/lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock.valid()) return absl::ErrnoToStatus(errno, directory);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return absl::ErrnoToStatus(errno, directory);
    return absl::FailedPreconditionError(
        absl::StrCat(directory,
                     " is in use by another mutantd; stop that process, or use "
                     "a different --data-dir"));
  }
  return lock;
}

absl::Status CopyStore(Connection& source, const std::string& path) {
  // VACUUM INTO reuses an existing empty file, which preserves this mode.
  if (!FileDescriptor(
           open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600))
           .valid())
    return absl::ErrnoToStatus(errno, path);
  source.Execute("VACUUM INTO ?", {path});
  absl::Status status = source.TakeError();
  if (!status.ok()) unlink(path.c_str());
  return status;
}

absl::Status CheckNoStaleWal(const std::string& path) {
  constexpr int kWriteVersionOffset = 18;
  constexpr char kRollbackJournalVersion = 1;
  char write_version = 0;
  std::ifstream(path, std::ios::binary)
      .seekg(kWriteVersionOffset)
      .get(write_version);
  std::error_code wal_error;
  if (write_version != kRollbackJournalVersion ||
      std::filesystem::file_size(path + "-wal", wal_error) == 0 || wal_error)
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the database is a backup, but its -wal file belongs to the store that "
      "it replaced; use `mutantd restore`");
}

}  // namespace mutant::storage
