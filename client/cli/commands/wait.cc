// `mutantctl wait`

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "client/cli/command_line.h"
#include "client/cli/commands/commands.h"
#include "client/cli/flags.h"
#include "client/cli/global_options.h"
#include "client/cli/progress_watcher.h"
#include "client/cli/values.h"
#include "client/client.h"

namespace mutant::cli {
namespace {

struct WaitOptions {
  ResourceRef resource;
  absl::Duration timeout = kDefaultWaitTimeout;
};

absl::Status RunWait(const GlobalOptions& global, const WaitOptions& options) {
  const client::Client client = MakeClient(global);
  ASSIGN_OR_RETURN(
      const v1::Resource resource,
      client.Get(MakeRequest<v1::GetRequest>(global, options.resource)));
  return WaitForTargets(client, {MakeWatchTarget(resource)},
                        WaitCondition::kReady, options.timeout);
}

}  // namespace

void AddWaitCommand(CommandGroup& parent) {
  auto [command, options] =
      parent.AddCommand(RunWait, {.name = "wait",
                                  .summary = "Wait until a resource is Ready",
                                  .example = "wait mut shop --timeout 2m"});
  AddKindAndNameArguments(command, options.resource);
  AddTimeoutFlag(command, options.timeout);
}

}  // namespace mutant::cli
