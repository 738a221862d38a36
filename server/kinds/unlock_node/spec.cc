
#include "server/kinds/unlock_node/spec.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "re2/re2.h"

namespace mutant::planner::unlock_node {
namespace {

absl::StatusOr<std::string> ParseNonEmptyString(const Field& field) {
  ASSIGN_OR_RETURN(std::string text, field.GetString());
  if (text.empty()) return field.MakeError("must not be empty");
  return text;
}

absl::StatusOr<absl::Duration> ParsePeriod(const Field& field) {
  ASSIGN_OR_RETURN(const int64_t seconds,
                   field.GetInteger(1, std::numeric_limits<int64_t>::max()));
  // Clamp to 100 years so that `due` in the status remains a valid timestamp.
  return std::min(absl::Seconds(seconds), absl::Hours(24 * 36500));
}

// `path` is inserted into URLs without escaping.
absl::Status ValidateVaultPath(std::string_view field,
                               const std::string& path) {
  static const LazyRE2 kPathPattern = {R"(\w[\w.-]*(?:/\w[\w.-]*)*)"};
  if (RE2::FullMatch(path, *kPathPattern)) return absl::OkStatus();
  return FieldError(field, absl::StrCat(QuoteString(path),
                                        " must be '/'-separated segments of "
                                        "letters, digits, '_', '-' and '.'"));
}

}  // namespace

absl::StatusOr<Spec> ParseSpec(std::string_view name, const Field& spec) {
  RETURN_IF_ERROR(
      spec.CheckKnownKeys({"address", "namespace", "unlocker", "rotator",
                           "keyPath", "periodSeconds", "clientPeriodSeconds"}));
  Spec parsed;
  ASSIGN_OR_RETURN(parsed.address, ParseNonEmptyString(spec["address"]));
  ASSIGN_OR_RETURN(parsed.vault_namespace,
                   spec["namespace"].GetOptionalString());
  ASSIGN_OR_RETURN(parsed.unlocker_role, ParseNonEmptyString(spec["unlocker"]));
  ASSIGN_OR_RETURN(parsed.rotator_role, ParseNonEmptyString(spec["rotator"]));
  parsed.key_path = absl::StrCat("transit/keys/", name);
  if (spec["keyPath"].present()) {
    ASSIGN_OR_RETURN(parsed.key_path, ParseNonEmptyString(spec["keyPath"]));
  }
  ASSIGN_OR_RETURN(parsed.key_rotation_period,
                   ParsePeriod(spec["periodSeconds"]));
  ASSIGN_OR_RETURN(parsed.credential_rotation_period,
                   ParsePeriod(spec["clientPeriodSeconds"]));
  return parsed;
}

absl::Status ValidateAgainstRotatorSecret(const Spec& spec,
                                          std::string_view secret_name,
                                          const StringMap& secret_data) {
  RETURN_IF_ERROR(ValidateVaultPath("spec.unlocker", spec.unlocker_role));
  RETURN_IF_ERROR(ValidateVaultPath("spec.rotator", spec.rotator_role));
  RETURN_IF_ERROR(ValidateVaultPath("spec.keyPath", spec.key_path));
  if (!spec.vault_namespace.empty())
    RETURN_IF_ERROR(ValidateVaultPath(
        "spec.namespace",
        std::string(absl::StripSuffix(spec.vault_namespace, "/"))));
  if (!absl::StrContains(spec.key_path, "/keys/"))
    return FieldError("spec.keyPath",
                      "must be of the form MOUNT/keys/NAME, got " +
                          QuoteString(spec.key_path));
  if (MakeRolePath(spec.unlocker_role) == MakeRolePath(spec.rotator_role))
    return FieldError("spec.unlocker", "must differ from spec.rotator");
  for (const char* key :
       {"role-id", "secret-id", "address", "unlocker", "rotator", "key-path"}) {
    if (GetValueOrEmpty(secret_data, key).empty())
      return absl::FailedPreconditionError(absl::StrCat(
          "Secret ", secret_name, " is missing the required key ", key));
  }
  struct PinnedField {
    const char* key;
    const char* field;
    std::string_view value;
  };
  for (const PinnedField& pinned_field :
       {PinnedField{"address", "spec.address", spec.address},
        {"namespace", "spec.namespace", spec.vault_namespace},
        {"unlocker", "spec.unlocker", spec.unlocker_role},
        {"rotator", "spec.rotator", spec.rotator_role},
        {"key-path", "spec.keyPath", spec.key_path}}) {
    if (absl::StripSuffix(GetValueOrEmpty(secret_data, pinned_field.key),
                          "/") != absl::StripSuffix(pinned_field.value, "/")) {
      return FieldError(
          pinned_field.field,
          absl::StrCat("is ", QuoteString(pinned_field.value), ", but the key ",
                       pinned_field.key, " of Secret ", secret_name,
                       " pins a different value; the two must "
                       "be equal"));
    }
  }
  return absl::OkStatus();
}

std::string MakeRolePath(std::string_view role) {
  const size_t slash_index = role.rfind('/');
  if (slash_index == std::string_view::npos)
    return absl::StrCat("auth/approle/role/", role);
  return absl::StrCat("auth/", role.substr(0, slash_index), "/role",
                      role.substr(slash_index));
}

}  // namespace mutant::planner::unlock_node
