// Command registration, argument parsing and dispatch.

#ifndef CLIENT_CLI_COMMAND_LINE_H_
#define CLIENT_CLI_COMMAND_LINE_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <type_traits>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace CLI {
class App;
}  // namespace CLI

namespace mutant::cli {

struct GlobalOptions;

struct CommandHelp {
  std::string name;
  std::string summary;
  // The arguments of an example invocation, without "mutantctl".
  std::string example;
};

// Flushes standard output, prints the error if there is one, and returns the
// exit code: 0 for success and 1 for an error.
int ReportStatus(const GlobalOptions& global, absl::Status status);

// The program, or a command such as `variant` that only has subcommands.
class CommandGroup {
 public:
  // Runs a command and returns its exit code.
  using Action = std::function<int(const GlobalOptions&)>;
  using ActionMap = std::map<const CLI::App*, Action>;

  // Both references are valid until RunCommandLine returns.
  template <typename Options>
  struct Registration {
    CLI::App& command;
    Options& options;
  };

  CommandGroup(CLI::App& app, ActionMap& actions)
      : app_(app), actions_(actions) {}

  CommandGroup AddGroup(const CommandHelp& help);

  // Adds a command, and returns it with the options to bind its flags to. `run`
  // returns either an absl::Status, for ReportStatus, or the exit code.
  template <typename Result, typename Options>
  Registration<Options> AddCommand(Result (*run)(const GlobalOptions&,
                                                 const Options&),
                                   const CommandHelp& help) {
    const auto options = std::make_shared<Options>();
    CLI::App& command = AddSubcommand(help);
    actions_[&command] = [run, options](const GlobalOptions& global) {
      if constexpr (std::is_same_v<Result, int>) {
        return run(global, *options);
      } else {
        return ReportStatus(global, run(global, *options));
      }
    };
    return {command, *options};
  }

 private:
  CLI::App& AddSubcommand(const CommandHelp& help);

  CLI::App& app_;
  ActionMap& actions_;
};

// Parses `argv` against the commands that `add_commands` registers, runs the
// selected one and returns its exit code. Returns 2 for a usage error.
int RunCommandLine(int argc, char** argv,
                   absl::FunctionRef<void(CommandGroup&)> add_commands);

}  // namespace mutant::cli

#endif  // CLIENT_CLI_COMMAND_LINE_H_
