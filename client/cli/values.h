// Parsers for the values of flags and positional arguments.

#ifndef CLIENT_CLI_VALUES_H_
#define CLIENT_CLI_VALUES_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace mutant::cli {

// The resource that a command operates on. `kind` is as the user typed it, and
// is empty if the command implies it.
struct ResourceRef {
  std::string kind = {};
  std::string name = {};
};

// If only one field of `resource` is set and it has the form KIND/NAME, returns
// the two parts. Otherwise returns `resource`.
ResourceRef SplitKindAndName(const ResourceRef& resource);

// Returns whether `text` is NAME, or KIND/NAME with a KIND that means Mutation.
bool IsMutationRef(std::string_view text);

// Parses a Go duration, such as 1h30m, or a number of days, such as 7d.
// INVALID_ARGUMENT: `text` is malformed, negative or greater than 3650d.
absl::StatusOr<absl::Duration> ParseDuration(std::string_view text);

// Parses NAME=VALUE strings. The last assignment to a name takes precedence.
// INVALID_ARGUMENT: an assignment has no '='.
absl::StatusOr<std::map<std::string, std::string>> ParseEnvAssignments(
    const std::vector<std::string>& assignments);

}  // namespace mutant::cli

#endif  // CLIENT_CLI_VALUES_H_
