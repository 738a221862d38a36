#include "client/cli/completion.h"

#include <algorithm>
#include <cstddef>
#include <iostream>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "client/cli/command_line.h"
#include "client/cli/global_options.h"
#include "client/cli/terminal.h"
#include "client/client.h"

namespace mutant::cli {
namespace {

// Prints `word` only if it consists of alphanumerics, '-' and '.', so that the
// shell cannot expand or split it.
void PrintCompletionCandidate(std::string_view word) {
  if (std::ranges::all_of(word, [](char c) {
        return absl::ascii_isalnum(c) || c == '-' || c == '.';
      }))
    PrintLine(word);
}

absl::Status CompleteKind(const GlobalOptions& global) {
  ASSIGN_OR_RETURN(const v1::ListKindsResponse response,
                   MakeClient(global).ListKinds());
  for (const v1::Kind& kind : response.kinds()) {
    for (const std::string& name : kind.names()) {
      if (!absl::StrContains(name, '.'))
        PrintCompletionCandidate(absl::AsciiStrToLower(name));
    }
  }
  return absl::OkStatus();
}

absl::Status CompleteName(const GlobalOptions& global,
                          const std::string& kind) {
  v1::ListRequest request;
  request.set_kind(kind);
  request.set_namespace_(global.GetNamespaceOrDefault());
  ASSIGN_OR_RETURN(const std::vector<v1::Resource> resources,
                   MakeClient(global).List(request));
  for (const v1::Resource& resource : resources)
    PrintCompletionCandidate(resource.name());
  return absl::OkStatus();
}

absl::Status CompleteLabel(const GlobalOptions& global,
                           const std::string& mutation_name) {
  const auto request =
      MakeRequest<v1::GetMutationRequest>(global, {.name = mutation_name});
  ASSIGN_OR_RETURN(const v1::Mutation mutation,
                   MakeClient(global).GetMutation(request));
  for (const v1::Variant& variant : mutation.spec().variants())
    PrintCompletionCandidate(variant.label());
  return absl::OkStatus();
}

int CompletePositional(const GlobalOptions& global,
                       const std::string& positional_name,
                       const std::vector<std::string>& positional_values) {
  if (positional_name == "SHELL") {
    for (const char* shell : kShells) PrintCompletionCandidate(shell);
    return 0;
  }
  if (positional_name == "KIND")
    return ReportStatus(global, CompleteKind(global));
  if (positional_name == "LABEL")
    return ReportStatus(global, CompleteLabel(global, positional_values.at(0)));
  std::map<std::string, std::string> kind_by_positional = {
      {"NAME",
       positional_values.empty() ? "ControllerState" : positional_values[0]},
      {"MUTATION", "Mutation"},
      {"RING", "ControllerState"},
      {"NODE", "UnlockNode"}};
  const std::string& kind = kind_by_positional[positional_name];
  return kind.empty() ? 1 : ReportStatus(global, CompleteName(global, kind));
}

const CLI::Option* FindOption(const CLI::App* command,
                              const std::string& word) {
  for (; command != nullptr && word.starts_with('-');
       command = command->get_parent()) {
    if (const CLI::Option* option = command->get_option_no_throw(word))
      return option;
  }
  return nullptr;
}

}  // namespace

int PrintCompletions(const CLI::App& app,
                     const std::vector<std::string>& words) {
  GlobalOptions global;
  const CLI::App* command = &app;
  std::vector<std::string> positional_values;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (const CLI::Option* option = FindOption(command, word)) {
      if (option->get_expected_min() == 0) continue;
      if (++i == words.size()) return 1;
      // Honor the flags that determine where candidates are fetched from.
      for (const auto& [name, value] :
           {std::pair{"--server", &global.connection.server},
            {"--token-file", &global.connection.token_file},
            {"--namespace", &global.ns}}) {
        if (option->get_name() == name) *value = words[i];
      }
    } else if (const CLI::App* subcommand =
                   command->get_subcommand_no_throw(word)) {
      command = subcommand;
    } else {
      positional_values.push_back(word);
    }
  }
  for (const CLI::App* subcommand :
       command->get_subcommands([](const CLI::App*) { return true; }))
    std::cout << subcommand->get_name() << "\n";
  const std::vector<const CLI::Option*> positionals = command->get_options(
      [](const CLI::Option* option) { return option->get_positional(); });
  if (positional_values.size() < positionals.size())
    return CompletePositional(global,
                              positionals[positional_values.size()]->get_name(),
                              positional_values);
  for (const CLI::Option* option : command->get_options()) {
    for (const std::string& name : option->get_lnames())
      std::cout << "--" << name << "\n";
  }
  return 0;
}

}  // namespace mutant::cli
