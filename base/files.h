#ifndef BASE_FILES_H_
#define BASE_FILES_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace mutant {

// Owns a file descriptor and closes it on destruction.
class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_;
};

// Reads a file or pipe to EOF. Error messages include `path`.
// NOT_FOUND: `path` does not exist. INVALID_ARGUMENT: the content exceeds
// `max_bytes`; reading stops at that point.
absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     size_t max_bytes = size_t{16} << 20);

// Like ReadFile, but reads from `fd`. `name` identifies it in error messages.
absl::StatusOr<std::string> ReadAll(int fd, std::string_view name,
                                    size_t max_bytes = size_t{16} << 20);

// Like ReadFile, but strips leading and trailing whitespace.
absl::StatusOr<std::string> ReadTrimmedFile(const std::string& path);

// Writes all of `content` to `fd`. `name` identifies it in error messages.
absl::Status WriteAll(int fd, std::string_view name, std::string_view content);

// Replaces `path` atomically and durably with a file of mode 0600.
absl::Status WritePrivateFile(const std::string& path,
                              std::string_view content);

// Renames `source_path` to `path`, syncing the file and the parent directory.
// After power loss, `path` has either its old or its new content in full.
absl::Status RenameDurably(const std::string& source_path,
                           const std::string& path);

// Returns the value of the environment variable `name`, or "" if it is unset.
std::string GetEnvironmentVariable(const char* name);

// Returns $XDG_DATA_HOME/mutantd, or ~/.local/share/mutantd: mutantd's default
// data directory, from which mutantctl also reads the admin token.
std::string GetDefaultDataDirectory();

}  // namespace mutant

#endif  // BASE_FILES_H_
