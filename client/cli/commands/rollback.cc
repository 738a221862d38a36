// `mutantctl rollback`

#include <cstdint>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "client/cli/command_line.h"
#include "client/cli/commands/commands.h"
#include "client/cli/diff_printer.h"
#include "client/cli/flags.h"
#include "client/cli/global_options.h"
#include "client/cli/manifests.h"
#include "client/cli/progress_watcher.h"
#include "client/cli/terminal.h"
#include "client/cli/values.h"
#include "client/client.h"

namespace mutant::cli {
namespace {

struct RollbackOptions {
  ResourceRef resource;
  // Zero if --to was not specified.
  int64_t revision = 0;
  bool restore_all = false;
  bool prune = false;
  WriteOptions write;
};

absl::Status RunRollback(const GlobalOptions& global,
                         const RollbackOptions& options) {
  auto request = MakeRequest<v1::RollbackRequest>(global, options.resource);
  request.set_revision(options.revision);
  request.set_all(options.restore_all);
  request.set_prune(options.prune);
  request.set_validate_only(options.write.dry_run);
  const client::Client client = MakeClient(global);
  ASSIGN_OR_RETURN(const v1::RollbackResponse response,
                   client.Rollback(request));
  const v1::Change& change = response.change();
  const bool unchanged = change.outcome() == v1::OUTCOME_UNCHANGED;
  PrintLine(absl::StrCat(FormatResourceName(change.kind(), change.name()),
                         unchanged ? " unchanged: it is already as in revision "
                                   : " rolled back to revision ",
                         response.restored_revision(),
                         GetDryRunSuffix(options.write.dry_run),
                         FormatRetainedSuffix(change.kept())));
  if (PrintChildDiffs(change.diff())) return MakeAlreadyReportedError();
  return WaitForWrites(client, {MakeWatchTarget(change)}, options.write);
}

}  // namespace

void AddRollbackCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunRollback,
      {.name = "rollback",
       .summary = "Restore the previous base, or a deleted resource",
       .example = "rollback mut shop --wait"});
  AddKindAndNameArguments(command, options.resource);
  command
      .add_option("--to", options.revision, "Revision to restore the base from")
      ->type_name("N")
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 53).description(""));
  CLI::Option* all =
      command.add_flag("--all", options.restore_all,
                       "Also restore the revision's variants and other fields");
  command
      .add_flag("--prune", options.prune,
                "Remove the variants that were added after the revision")
      ->needs(all);
  AddWriteFlags(command, options.write);
}

}  // namespace mutant::cli
