// Flags and positional arguments that several commands share. Each function
// binds them to a variable, which must outlive the parsing of `command`.

#ifndef CLIENT_CLI_FLAGS_H_
#define CLIENT_CLI_FLAGS_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "client/cli/global_options.h"
#include "client/cli/values.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace mutant::cli {

struct ManifestOptions {
  std::vector<std::string> paths;
  bool prune = false;
};

struct WriteOptions {
  bool wait = false;
  bool dry_run = false;
  absl::Duration timeout = kDefaultWaitTimeout;
};

enum class NameRequirement { kRequired, kOptional };

CLI::Option* AddRequiredArgument(CLI::App& command, const std::string& name,
                                 std::string& value, const std::string& help);

// The next three split KIND/NAME in the callback of `command`, so a command may
// use only one of them and must not set its own callback.

// Adds `KIND NAME`, which also accepts `KIND/NAME`.
void AddKindAndNameArguments(
    CLI::App& command, ResourceRef& resource,
    NameRequirement name_requirement = NameRequirement::kRequired);
// Adds one argument that accepts `NAME` or `KIND/NAME`.
CLI::Option* AddNameArgument(CLI::App& command, const std::string& name,
                             ResourceRef& resource, const std::string& help);
// Adds `MUTATION`, a name argument that rejects other kinds.
void AddMutationArgument(CLI::App& command, ResourceRef& mutation);

// Adds --filename and --prune.
void AddManifestFlags(CLI::App& command, ManifestOptions& options);
// Adds --wait, --dry-run and --timeout.
void AddWriteFlags(CLI::App& command, WriteOptions& options,
                   const std::string& wait_help = "Wait for the Ready status");
CLI::Option* AddDryRunFlag(CLI::App& command, bool& dry_run);
void AddTimeoutFlag(CLI::App& command, absl::Duration& timeout);

void AddDurationFlag(CLI::App& command, const std::string& name,
                     const std::function<void(absl::Duration)>& set_value,
                     const std::string& help);
// Adds the repeatable --env NAME=VALUE.
void AddEnvFlag(CLI::App& command, std::map<std::string, std::string>& env);
// Adds a flag for which "" is a value, distinct from an absent flag.
CLI::Option* AddClearableFlag(CLI::App& command, const std::string& name,
                              std::optional<std::string>& value,
                              const std::string& help);

}  // namespace mutant::cli

#endif  // CLIENT_CLI_FLAGS_H_
