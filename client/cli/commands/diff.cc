// `mutantctl diff`

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/status_macros.h"
#include "client/cli/command_line.h"
#include "client/cli/commands/commands.h"
#include "client/cli/diff_printer.h"
#include "client/cli/flags.h"
#include "client/cli/global_options.h"
#include "client/cli/manifests.h"
#include "client/cli/terminal.h"
#include "client/client.h"
#include "manifest/yaml/reader.h"

namespace mutant::cli {
namespace {

struct DiffOptions {
  ManifestOptions manifests;
};

// Returns whether there are differences.
absl::StatusOr<bool> FetchAndPrintDiffs(const GlobalOptions& global,
                                        const DiffOptions& options) {
  v1::DiffRequest request;
  request.set_namespace_(global.ns);
  request.set_prune(options.manifests.prune);
  ASSIGN_OR_RETURN(const std::vector<Document> documents,
                   ReadManifests(options.manifests.paths, global.ns,
                                 *request.mutable_manifests()));
  const absl::StatusOr<v1::DiffResponse> response =
      MakeClient(global).Diff(std::move(request));
  RETURN_IF_ERROR(AddSourceLocation(documents, response.status()));
  bool has_differences = false;
  bool rejected = false;
  for (const v1::ResourceDiff& diff : response->diffs()) {
    if (diff.outcome() == v1::OUTCOME_UNCHANGED && diff.children().empty() &&
        diff.refusal().empty())
      continue;
    has_differences = true;
    rejected |= PrintDiff(diff);
  }
  if (rejected) return MakeAlreadyReportedError();
  return has_differences;
}

// Like diff(1), returns 1 for differences and 2 for errors.
int RunDiff(const GlobalOptions& global, const DiffOptions& options) {
  const absl::StatusOr<bool> has_differences =
      FetchAndPrintDiffs(global, options);
  if (has_differences.value_or(false)) return 1;
  return ReportStatus(global, has_differences.status()) == 0 ? 0 : 2;
}

}  // namespace

void AddDiffCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunDiff, {.name = "diff",
                .summary = "Show what apply would change and restart; exit 1 "
                           "if there are differences",
                .example = "diff -f shop.yaml"});
  AddManifestFlags(command, options.manifests);
}

}  // namespace mutant::cli
