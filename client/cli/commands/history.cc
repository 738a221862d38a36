// `mutantctl history`

#include <ranges>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "client/cli/command_line.h"
#include "client/cli/commands/commands.h"
#include "client/cli/flags.h"
#include "client/cli/global_options.h"
#include "client/cli/terminal.h"
#include "client/cli/values.h"
#include "client/client.h"

namespace mutant::cli {
namespace {

struct HistoryOptions {
  ResourceRef resource;
};

absl::Status RunHistory(const GlobalOptions& global,
                        const HistoryOptions& options) {
  const auto request =
      MakeRequest<v1::ListRevisionsRequest>(global, options.resource);
  ASSIGN_OR_RETURN(const v1::ListRevisionsResponse response,
                   MakeClient(global).ListRevisions(request));
  Table table;
  table.AddRow({"REVISION", "AGE", "AUTHOR", "ACTION", "BASE", "CHANGES"});
  for (const auto& revision : std::views::reverse(response.revisions())) {
    table.AddRow({absl::StrCat(revision.revision()),
                  FormatAge(absl::FromUnixSeconds(revision.time().seconds())),
                  revision.author(), TruncateString(revision.action(), 60),
                  revision.new_base() ? "new" : "", revision.summary()});
  }
  table.Flush();
  return absl::OkStatus();
}

}  // namespace

void AddHistoryCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunHistory, {.name = "history",
                   .summary = "List the revisions of a resource",
                   .example = "history mut shop"});
  AddKindAndNameArguments(command, options.resource);
}

}  // namespace mutant::cli
