// `mutantctl apply`

#include <functional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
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
#include "client/client.h"
#include "manifest/yaml/reader.h"

namespace mutant::cli {
namespace {

struct ApplyOptions {
  ManifestOptions manifests;
  WriteOptions write;
};

absl::Status RunApply(const GlobalOptions& global,
                      const ApplyOptions& options) {
  v1::ApplyRequest request;
  request.set_namespace_(global.ns);
  request.set_prune(options.manifests.prune);
  request.set_validate_only(options.write.dry_run);
  ASSIGN_OR_RETURN(const std::vector<Document> documents,
                   ReadManifests(options.manifests.paths, global.ns,
                                 *request.mutable_manifests()));
  const client::Client client = MakeClient(global);
  const absl::StatusOr<v1::ApplyResponse> response =
      client.Apply(std::move(request));
  RETURN_IF_ERROR(AddSourceLocation(documents, response.status()));
  std::vector<WatchTarget> targets;
  bool rejected = false;
  for (const auto [change, document] :
       std::views::zip(response->changes(), documents)) {
    PrintLine(absl::StrCat(FormatResourceName(change.kind(), change.name()),
                           " ", FormatOutcome(change.outcome()),
                           GetDryRunSuffix(options.write.dry_run),
                           FormatRetainedSuffix(change.kept())));
    rejected |= PrintChildDiffs(change.diff());
    targets.push_back(MakeWatchTarget(change));
    targets.back().add_source_location =
        std::bind_front(&Document::PrependSourceLocation, &document);
  }
  if (rejected) return MakeAlreadyReportedError();
  return WaitForWrites(client, targets, options.write);
}

}  // namespace

void AddApplyCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunApply, {.name = "apply",
                 .summary = "Create or update resources atomically",
                 .example = "apply -f shop.yaml --wait"});
  AddManifestFlags(command, options.manifests);
  AddWriteFlags(command, options.write);
}

}  // namespace mutant::cli
