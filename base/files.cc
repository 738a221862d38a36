#include "base/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace mutant {

FileDescriptor::~FileDescriptor() {
  if (valid()) close(fd_);
}

absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     size_t max_bytes) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return absl::ErrnoToStatus(errno, path);
  return ReadAll(file.get(), path, max_bytes);
}

absl::StatusOr<std::string> ReadAll(int fd, std::string_view name,
                                    size_t max_bytes) {
  std::string content;
  char buffer[65536];
  while (content.size() <= max_bytes) {
    const ssize_t byte_count =
        TEMP_FAILURE_RETRY(read(fd, buffer, sizeof(buffer)));
    if (byte_count < 0) return absl::ErrnoToStatus(errno, name);
    if (byte_count == 0) return content;
    content.append(buffer, byte_count);
  }
  return absl::InvalidArgumentError(absl::StrCat(
      name, ": exceeds the size limit of ", max_bytes >> 20, " MiB"));
}

absl::StatusOr<std::string> ReadTrimmedFile(const std::string& path) {
  ASSIGN_OR_RETURN(std::string content, ReadFile(path));
  absl::StripAsciiWhitespace(&content);
  return content;
}

absl::Status WriteAll(int fd, std::string_view name, std::string_view content) {
  while (!content.empty()) {
    const ssize_t byte_count =
        TEMP_FAILURE_RETRY(write(fd, content.data(), content.size()));
    if (byte_count < 0) return absl::ErrnoToStatus(errno, name);
    content.remove_prefix(byte_count);
  }
  return absl::OkStatus();
}

absl::Status WritePrivateFile(const std::string& path,
                              std::string_view content) {
  const std::string temporary_path = path + ".new";
  const FileDescriptor file(open(
      temporary_path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!file.valid()) return absl::ErrnoToStatus(errno, temporary_path);
  RETURN_IF_ERROR(WriteAll(file.get(), temporary_path, content));
  return RenameDurably(temporary_path, path);
}

absl::Status RenameDurably(const std::string& source_path,
                           const std::string& path) {
  const FileDescriptor file(open(source_path.c_str(), O_RDONLY | O_CLOEXEC));
  const FileDescriptor directory(
      open(std::filesystem::absolute(path).parent_path().c_str(),
           O_RDONLY | O_CLOEXEC));
  if (fsync(file.get()) != 0 ||
      rename(source_path.c_str(), path.c_str()) != 0 ||
      fsync(directory.get()) != 0)
    return absl::ErrnoToStatus(errno, path);
  return absl::OkStatus();
}

std::string GetEnvironmentVariable(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the environment is never modified.
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string GetDefaultDataDirectory() {
  const std::string data_home = GetEnvironmentVariable("XDG_DATA_HOME");
  if (!data_home.empty()) return data_home + "/mutantd";
  return GetEnvironmentVariable("HOME") + "/.local/share/mutantd";
}

}  // namespace mutant
