// `mutantctl token rotate`

#include "absl/status/status.h"
#include "base/status_macros.h"
#include "client/cli/command_line.h"
#include "client/cli/commands/commands.h"
#include "client/cli/flags.h"
#include "client/cli/global_options.h"
#include "client/cli/terminal.h"
#include "client/cli/values.h"
#include "client/client.h"

namespace mutant::cli {
namespace {

struct TokenRotateOptions {
  ResourceRef mutation;
};

absl::Status RunTokenRotate(const GlobalOptions& global,
                            const TokenRotateOptions& options) {
  const auto request =
      MakeRequest<v1::RotateTokenRequest>(global, options.mutation);
  ASSIGN_OR_RETURN(const v1::RotateTokenResponse response,
                   MakeClient(global).RotateToken(request));
  PrintLine(response.token());
  return absl::OkStatus();
}

void AddTokenRotateCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunTokenRotate, {.name = "rotate",
                       .summary = "Replace the token and print the new one",
                       .example = "token rotate shop"});
  AddMutationArgument(command, options.mutation);
}

}  // namespace

void AddTokenCommand(CommandGroup& parent) {
  CommandGroup group =
      parent.AddGroup({.name = "token",
                       .summary = "Manage a Mutation's resource token",
                       .example = "token rotate shop"});
  AddTokenRotateCommand(group);
}

}  // namespace mutant::cli
