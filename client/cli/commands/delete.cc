// `mutantctl delete`

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "client/cli/command_line.h"
#include "client/cli/commands/commands.h"
#include "client/cli/diff_printer.h"
#include "client/cli/flags.h"
#include "client/cli/global_options.h"
#include "client/cli/terminal.h"
#include "client/cli/values.h"
#include "client/client.h"
#include "manifest/field_error.h"

namespace mutant::cli {
namespace {

struct DeleteOptions {
  ResourceRef resource;
  bool orphan = false;
  bool dry_run = false;
  absl::Duration timeout = absl::Seconds(10);
};

absl::Status RunDelete(const GlobalOptions& global,
                       const DeleteOptions& options) {
  auto request = MakeRequest<v1::DeleteRequest>(global, options.resource);
  request.set_validate_only(options.dry_run);
  request.set_orphan(options.orphan);
  request.set_wait(v1::WAIT_APPLIED);
  const absl::StatusOr<v1::Change> change =
      MakeClient(global, options.timeout).Delete(request);
  if (change.ok()) {
    PrintLine(absl::StrCat(FormatResourceName(change->kind(), change->name()),
                           " deleted", GetDryRunSuffix(options.dry_run)));
    if (PrintChildDiffs(change->diff())) return MakeAlreadyReportedError();
  }
  if (!WasStored(change.status())) return change.status();
  PrintWarning(change.status().message());
  return absl::OkStatus();
}

}  // namespace

void AddDeleteCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunDelete, {.name = "delete",
                  .summary = "Delete a resource and its child objects",
                  .example = "delete mut shop"});
  AddKindAndNameArguments(command, options.resource);
  command.add_flag("--orphan", options.orphan,
                   "Keep child objects and remove their owner references");
  AddDryRunFlag(command, options.dry_run);
  AddTimeoutFlag(command, options.timeout);
}

}  // namespace mutant::cli
