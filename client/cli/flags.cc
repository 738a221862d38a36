#include "client/cli/flags.h"

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/cli/values.h"

namespace mutant::cli {
namespace {

// CLI11 requires an exception to report an invalid value as a usage error.
template <typename T>
T GetFlagValueOrThrow(const std::string& flag_name, absl::StatusOr<T> value) {
  if (!value.ok())
    throw CLI::ValidationError(flag_name,
                               std::string(value.status().message()));
  return *std::move(value);
}

void SplitAfterParsing(CLI::App& command, ResourceRef& resource,
                       NameRequirement name_requirement) {
  command.callback([&resource, name_requirement] {
    resource = SplitKindAndName(resource);
    if (name_requirement == NameRequirement::kRequired &&
        !resource.kind.empty() && resource.name.empty())
      throw CLI::RequiredError("NAME");
  });
}

}  // namespace

CLI::Option* AddRequiredArgument(CLI::App& command, const std::string& name,
                                 std::string& value, const std::string& help) {
  return command.add_option(name, value, help)->type_name("")->required();
}

void AddKindAndNameArguments(CLI::App& command, ResourceRef& resource,
                             NameRequirement name_requirement) {
  AddRequiredArgument(command, "KIND", resource.kind,
                      "Resource kind, such as mut or md, or KIND/NAME");
  command.add_option("NAME", resource.name, "Resource name")->type_name("");
  SplitAfterParsing(command, resource, name_requirement);
}

CLI::Option* AddNameArgument(CLI::App& command, const std::string& name,
                             ResourceRef& resource, const std::string& help) {
  SplitAfterParsing(command, resource, NameRequirement::kRequired);
  return AddRequiredArgument(command, name, resource.name, help);
}

void AddMutationArgument(CLI::App& command, ResourceRef& mutation) {
  AddNameArgument(command, "MUTATION", mutation, "Mutation name")
      ->check([](const std::string& text) -> std::string {
        return IsMutationRef(text) ? ""
                                   : "this command supports only kind Mutation";
      });
}

void AddManifestFlags(CLI::App& command, ManifestOptions& options) {
  command
      .add_option("-f,--filename", options.paths,
                  "Manifest file or directory, or - for standard input")
      ->type_name("FILE")
      ->required();
  command.add_flag(
      "--prune", options.prune,
      "Remove variants, labels and annotations that are not in the manifest");
}

void AddWriteFlags(CLI::App& command, WriteOptions& options,
                   const std::string& wait_help) {
  CLI::Option* wait = command.add_flag("--wait", options.wait, wait_help);
  AddDryRunFlag(command, options.dry_run)->excludes(wait);
  AddTimeoutFlag(command, options.timeout);
}

CLI::Option* AddDryRunFlag(CLI::App& command, bool& dry_run) {
  return command.add_flag(
      "--dry-run", dry_run,
      "Show what would be created, restarted and deleted, and store nothing");
}

void AddTimeoutFlag(CLI::App& command, absl::Duration& timeout) {
  AddDurationFlag(
      command, "--timeout",
      [&timeout](absl::Duration value) { timeout = value; },
      "Maximum time to wait");
}

void AddDurationFlag(CLI::App& command, const std::string& name,
                     const std::function<void(absl::Duration)>& set_value,
                     const std::string& help) {
  command
      .add_option_function<std::string>(
          name,
          [name, set_value](const std::string& text) {
            set_value(GetFlagValueOrThrow(name, ParseDuration(text)));
          },
          help)
      ->type_name("DURATION");
}

void AddEnvFlag(CLI::App& command, std::map<std::string, std::string>& env) {
  command
      .add_option_function<std::vector<std::string>>(
          "--env",
          [&env](const std::vector<std::string>& assignments) {
            env =
                GetFlagValueOrThrow("--env", ParseEnvAssignments(assignments));
          },
          "Set an environment variable; repeatable")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
}

CLI::Option* AddClearableFlag(CLI::App& command, const std::string& name,
                              std::optional<std::string>& value,
                              const std::string& help) {
  return command.add_option_function<std::string>(
      name, [&value](const std::string& text) { value = text; }, help);
}

}  // namespace mutant::cli
