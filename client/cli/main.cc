#include "client/cli/command_line.h"
#include "client/cli/commands/commands.h"

namespace mutant::cli {
namespace {

// --help lists the commands in this order.
void AddCommands(CommandGroup& root) {
  AddApplyCommand(root);
  AddDiffCommand(root);
  AddGetCommand(root);
  AddDescribeCommand(root);
  AddWaitCommand(root);
  AddDeleteCommand(root);
  AddHistoryCommand(root);
  AddRollbackCommand(root);
  AddBackupCommand(root);
  AddVariantCommand(root);
  AddKeysCommand(root);
  AddTokenCommand(root);
  AddCompletionCommand(root);
}

}  // namespace
}  // namespace mutant::cli

int main(int argc, char** argv) {
  return mutant::cli::RunCommandLine(argc, argv, mutant::cli::AddCommands);
}
