#include "client/cli/command_line.h"

#include <iostream>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/base/log_severity.h"
#include "absl/functional/function_ref.h"
#include "absl/log/globals.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/version.h"
#include "client/cli/completion.h"
#include "client/cli/global_options.h"
#include "client/cli/terminal.h"
#include "utf8_validity.h"

namespace mutant::cli {
namespace {

constexpr int kUsageExitCode = 2;

std::string FormatExample(const std::string& arguments) {
  return "Example:\n  mutantctl " + arguments;
}

void AddGlobalFlags(CLI::App& app, GlobalOptions& global) {
  client::Options& connection = global.connection;
  app.add_option("--server", connection.server,
                 "Server address. Default: $MUTANT_SERVER, or 127.0.0.1:50051")
      ->type_name("HOST:PORT|unix:PATH");
  app.add_option("--token-file", connection.token_file,
                 "Bearer token file. Default: $MUTANT_TOKEN, or the local "
                 "admin token")
      ->type_name("FILE");
  app.add_flag("--plaintext", connection.plaintext,
               "Disable TLS even for a non-loopback server, for use with a "
               "service mesh");
  app.add_option("--tls-ca", connection.tls_authority,
                 "CA certificate to trust. Default: $MUTANT_TLS_CA")
      ->type_name("FILE");
  app.add_option("--tls-cert", connection.tls_certificate,
                 "Client certificate. Default: $MUTANT_TLS_CERT")
      ->type_name("FILE");
  app.add_option("--tls-key", connection.tls_key,
                 "Client private key. Default: $MUTANT_TLS_KEY")
      ->type_name("FILE");
  app.add_option(
         "--tls-server-name", connection.tls_server_name,
         "Name expected in the server's certificate. Default: the host in "
         "--server")
      ->type_name("NAME");
  app.set_version_flag("--version", absl::StrCat("mutantctl ", GetVersion()));
  app.add_option("-n,--namespace", global.ns,
                 "Kubernetes namespace. Default: default")
      ->type_name("NAMESPACE");
}

// Returns nullopt if a command is to be run. Otherwise prints the help, the
// version or the usage error, and returns the exit code.
std::optional<int> ParseArguments(CLI::App& app, int argc, char** argv) {
  try {
    for (const char* argument : std::span(argv, argc)) {
      if (!utf8_range::IsStructurallyValid(argument))
        throw CLI::ValidationError("an argument is not valid UTF-8");
    }
    app.parse(argc, argv);
  } catch (const CLI::RequiredError& error) {
    // CLI11 would report a misspelled subcommand as a missing one.
    const std::vector<std::string> unknown_arguments =
        app.remaining(/*recurse=*/true);
    app.exit(unknown_arguments.empty()
                 ? CLI::ParseError(error)
                 : CLI::ExtrasError({unknown_arguments.front()}));
    return kUsageExitCode;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageExitCode;
  }
  return std::nullopt;
}

}  // namespace

int ReportStatus(const GlobalOptions& global, absl::Status status) {
  if (status.ok() && !std::cout.flush())
    status = absl::UnknownError("cannot write to standard output");
  if (status.ok()) return 0;
  if (absl::IsUnauthenticated(status)) {
    const std::string& token_file = global.connection.token_file;
    PrintError(token_file.empty()
                   ? "authentication failed: the token is missing or invalid; "
                     "set MUTANT_TOKEN or pass --token-file"
                   : absl::StrCat("authentication failed: invalid token in ",
                                  token_file, "; it may have been rotated"));
  } else if (!status.message().empty()) {
    PrintError(status.message());
  }
  return 1;
}

CommandGroup CommandGroup::AddGroup(const CommandHelp& help) {
  return {*AddSubcommand(help).require_subcommand(1), actions_};
}

CLI::App& CommandGroup::AddSubcommand(const CommandHelp& help) {
  return *app_.add_subcommand(help.name, help.summary)
              ->footer(FormatExample(help.example));
}

int RunCommandLine(int argc, char** argv,
                   absl::FunctionRef<void(CommandGroup&)> add_commands) {
  // Suppress gRPC's log line for each failed TLS handshake.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  GlobalOptions global;
  CommandGroup::ActionMap actions;
  CLI::App app("Command-line client for mutantd.", "mutantctl");
  app.require_subcommand(1)->fallthrough();
  app.get_formatter()->enable_footer_formatting(false);
  app.footer(FormatExample("-n shop get mut"));
  AddGlobalFlags(app, global);
  CommandGroup root(app, actions);
  add_commands(root);

  if (argc > 1 && std::string_view(argv[1]) == "__complete")
    return PrintCompletions(app, {argv + 2, argv + argc});
  if (const std::optional<int> exit_code = ParseArguments(app, argc, argv))
    return *exit_code;
  const CLI::App* command = &app;
  while (!actions.contains(command)) command = command->get_subcommands().at(0);
  return actions.at(command)(global);
}

}  // namespace mutant::cli
