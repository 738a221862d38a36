#ifndef CLIENT_CLI_COMPLETION_H_
#define CLIENT_CLI_COMPLETION_H_

#include <array>
#include <string>
#include <vector>

namespace CLI {
class App;
}  // namespace CLI

namespace mutant::cli {

// The shells that `mutantctl completion` supports.
inline constexpr std::array kShells = {"bash", "fish", "zsh"};

// Prints the shell completion candidates for the argument after `words`, and
// returns the exit code. A nonzero code makes the shell complete file names.
int PrintCompletions(const CLI::App& app,
                     const std::vector<std::string>& words);

}  // namespace mutant::cli

#endif  // CLIENT_CLI_COMPLETION_H_
