// `mutantctl backup`

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "client/cli/command_line.h"
#include "client/cli/commands/commands.h"
#include "client/cli/global_options.h"
#include "client/cli/terminal.h"
#include "client/client.h"

namespace mutant::cli {
namespace {

struct BackupOptions {
  // Has exactly one element after parsing.
  std::vector<std::string> paths;
};

absl::Status RunBackup(const GlobalOptions& global,
                       const BackupOptions& options) {
  // Write to a temporary file and rename it, so that a failure leaves an
  // existing backup at `path` intact.
  const std::string& path = options.paths.at(0);
  const bool use_stdout = path == "-";
  std::string temp_path = path + ".XXXXXX";
  const FileDescriptor file(use_stdout ? dup(STDOUT_FILENO)
                                       : mkostemp(temp_path.data(), O_CLOEXEC));
  if (!file.valid()) return absl::ErrnoToStatus(errno, path);
  size_t byte_count = 0;
  absl::Status status;
  status.Update(MakeClient(global).Backup([&](const v1::BackupResponse& chunk) {
    byte_count += chunk.data().size();
    status = WriteAll(file.get(), path, chunk.data());
    return status.ok();
  }));
  if (use_stdout) return status;
  if (status.ok()) status = RenameDurably(temp_path, path);
  if (!status.ok()) {
    unlink(temp_path.c_str());
    return status;
  }
  PrintLine(absl::StrCat("wrote ", byte_count, " bytes to ", path));
  return absl::OkStatus();
}

}  // namespace

void AddBackupCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunBackup,
      {.name = "backup",
       .summary =
           "Back up the database online; restore it with `mutantd restore`",
       .example = "backup mutantd-backup.db"});
  command
      .add_option("FILE", options.paths,
                  "Output file, or - for standard output")
      ->type_name("")
      ->expected(1)
      ->required();
}

}  // namespace mutant::cli
