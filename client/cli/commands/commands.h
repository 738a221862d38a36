// The top-level mutantctl commands. To add one, create a file in this directory
// with its options struct, its Run function and its Add function (wait.cc is a
// minimal example). Declare the Add function here and call it in main.cc.
//
// The files compile as one translation unit, so file-local names must be
// unique.

#ifndef CLIENT_CLI_COMMANDS_COMMANDS_H_
#define CLIENT_CLI_COMMANDS_COMMANDS_H_

#include "client/cli/command_line.h"

namespace mutant::cli {

void AddApplyCommand(CommandGroup& parent);
void AddBackupCommand(CommandGroup& parent);
void AddCompletionCommand(CommandGroup& parent);
void AddDeleteCommand(CommandGroup& parent);
void AddDescribeCommand(CommandGroup& parent);
void AddDiffCommand(CommandGroup& parent);
void AddGetCommand(CommandGroup& parent);
void AddHistoryCommand(CommandGroup& parent);
void AddKeysCommand(CommandGroup& parent);
void AddRollbackCommand(CommandGroup& parent);
void AddTokenCommand(CommandGroup& parent);
void AddVariantCommand(CommandGroup& parent);
void AddWaitCommand(CommandGroup& parent);

}  // namespace mutant::cli

#endif  // CLIENT_CLI_COMMANDS_COMMANDS_H_
