#include "client/cli/values.h"

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/time/time.h"
#include "base/text.h"

namespace mutant::cli {

ResourceRef SplitKindAndName(const ResourceRef& resource) {
  if (!resource.kind.empty() && !resource.name.empty()) return resource;
  const std::string text = resource.kind + resource.name;
  const size_t slash_index = text.find('/');
  if (slash_index == std::string::npos) return resource;
  return {.kind = text.substr(0, slash_index),
          .name = text.substr(slash_index + 1)};
}

bool IsMutationRef(std::string_view text) {
  const std::string kind =
      absl::AsciiStrToLower(text.substr(0, text.find_first_of("./")));
  return !text.contains('/') || kind == "mut" || kind == "mutation" ||
         kind == "mutations";
}

absl::StatusOr<absl::Duration> ParseDuration(std::string_view text) {
  constexpr absl::Duration kDay = absl::Hours(24);
  int day_count = 0;
  const bool is_in_days =
      text.ends_with('d') &&
      absl::SimpleAtoi(text.substr(0, text.size() - 1), &day_count);
  absl::Duration duration = kDay * day_count;
  if ((!is_in_days && !absl::ParseDuration(text, &duration)) ||
      duration < absl::ZeroDuration() || duration > kDay * 3650)
    return absl::InvalidArgumentError(
        "must be a duration from 0 to 3650d, such as 30s, 5m, 48h or 7d, got " +
        QuoteString(text));
  return duration;
}

absl::StatusOr<std::map<std::string, std::string>> ParseEnvAssignments(
    const std::vector<std::string>& assignments) {
  std::map<std::string, std::string> env;
  for (const std::string& assignment : assignments) {
    const size_t equals_index = assignment.find('=');
    if (equals_index == std::string::npos)
      return absl::InvalidArgumentError(QuoteString(assignment) +
                                        " is not NAME=VALUE");
    env[assignment.substr(0, equals_index)] =
        assignment.substr(equals_index + 1);
  }
  return env;
}

}  // namespace mutant::cli
