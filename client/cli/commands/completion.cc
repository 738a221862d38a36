// `mutantctl completion`. The scripts delegate to `mutantctl __complete`.

#include "client/cli/completion.h"

#include <iostream>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "client/cli/command_line.h"
#include "client/cli/commands/commands.h"
#include "client/cli/global_options.h"

namespace mutant::cli {
namespace {

struct CompletionOptions {
  std::string shell;
};

int RunCompletion(const GlobalOptions& /*global*/,
                  const CompletionOptions& options) {
  if (options.shell == "fish") {
    std::cout << "complete -c mutantctl -f -a '(mutantctl __complete "
                 "(commandline -opc)[2..] 2>/dev/null; or __fish_complete_path "
                 "(commandline -ct))'\n";
    return 0;
  }
  if (options.shell == "zsh")
    std::cout << "autoload -U +X bashcompinit && bashcompinit\n";
  std::cout << R"sh(_mutantctl() {
  local words
  words=$(mutantctl __complete "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)
  COMPREPLY=($(compgen -W "$words" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _mutantctl mutantctl
)sh";
  return 0;
}

}  // namespace

void AddCompletionCommand(CommandGroup& parent) {
  auto [command, options] = parent.AddCommand(
      RunCompletion, {.name = "completion",
                      .summary = "Print a shell completion script",
                      .example = "completion bash >> ~/.bashrc"});
  command.add_option("SHELL", options.shell)
      ->type_name("")
      ->required()
      ->check(CLI::IsMember(
          std::vector<std::string>(kShells.begin(), kShells.end())));
}

}  // namespace mutant::cli
