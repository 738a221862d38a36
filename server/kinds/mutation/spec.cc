#include "server/kinds/mutation/spec.h"

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field.h"
#include "manifest/field_error.h"
#include "manifest/image.h"
#include "manifest/names.h"
#include "server/kinds/mutation/render/base_deployment.h"

namespace mutant::planner::mutation {
namespace {

absl::StatusOr<std::optional<absl::Time>> ParseOptionalTime(
    const Field& field) {
  if (!field.present()) return std::nullopt;
  const std::optional<absl::Time> time =
      ParseTimestamp(GetStringAt(field.json(), {}));
  constexpr int64_t kYear10000 = 253'402'300'800;
  if (time >= absl::UnixEpoch() && time < absl::FromUnixSeconds(kYear10000))
    return time;
  return field.MakeError(
      "must be an RFC 3339 timestamp in the years 1970 to 9999, such as "
      "2030-01-31T12:00:00Z, got " +
      TruncateString(PrintJson(field.json()), 100));
}

absl::StatusOr<RolloutPolicy> ParseRolloutPolicy(const Field& rollout) {
  RETURN_IF_ERROR(
      rollout.CheckKnownKeys({"maxConcurrent", "autoRollback", "bakeTime"}));
  RolloutPolicy policy;
  ASSIGN_OR_RETURN(policy.max_concurrent,
                   rollout["maxConcurrent"].GetIntegerOrDefault(1, 1));
  ASSIGN_OR_RETURN(policy.auto_rollback, rollout["autoRollback"].GetBoolean());
  if (const Field bake_time = rollout["bakeTime"];
      bake_time.present() &&
      (!absl::ParseDuration(GetStringAt(bake_time.json(), {}),
                            &policy.bake_time) ||
       policy.bake_time < absl::ZeroDuration() ||
       policy.bake_time > absl::Hours(168)))
    return bake_time.MakeError(
        "must be a duration from 0s to 168h, such as 90s or 10m, got " +
        TruncateString(PrintJson(bake_time.json()), 100));
  return policy;
}

// Checks the names of the Deployment and the Service of the variant `label`.
absl::Status CheckChildNames(std::string_view field, std::string_view label,
                             const Json& spec) {
  const std::string name = FormatDeploymentName(
      GetStringAt(spec, {"deployment", "metadata", "name"}), label);
  if (name.size() > 253)
    return FieldError(
        field,
        absl::StrCat("the Deployment name <base name>-<label> must have at "
                     "most 253 characters, got ",
                     name.size(), "; shorten the label or the base's name"));
  if (GetValueAt(spec, {"service"}).is_null() ||
      CheckServiceName(field, name).ok())
    return absl::OkStatus();
  return FieldError(
      field,
      absl::StrCat("with spec.service, <base name>-<label> is also the name of "
                   "a Service, and must be at most 63 lowercase letters, "
                   "digits and '-', starting with a letter; got ",
                   QuoteString(name)));
}

absl::Status ParseOptionalFields(const Field& spec, VariantSet& variant_set) {
  RETURN_IF_ERROR(spec["service"].CheckOptionalObject());
  if (spec["service"]["selector"].present())
    return spec["service"]["selector"].MakeError(
        "must not be set; each variant's Service selects that variant's pods");
  variant_set.service = spec["service"].json();
  ASSIGN_OR_RETURN(variant_set.isolate, spec["isolate"].GetBoolean());
  ASSIGN_OR_RETURN(variant_set.restart_on_config_change,
                   spec["restartOnConfigChange"].GetBoolean());
  if (spec["rollout"].present()) {
    ASSIGN_OR_RETURN(variant_set.rollout, ParseRolloutPolicy(spec["rollout"]));
  }
  return ParseTokenPolicy(spec["tokenPolicy"]).status();
}

absl::Status ValidateVariant(const Field& entry, const Variant& variant,
                             Flavor flavor, const Json& spec) {
  RETURN_IF_ERROR(CheckDnsLabel(entry["label"].path(), variant.label));
  RETURN_IF_ERROR(CheckChildNames(entry["label"].path(), variant.label, spec));
  for (const auto& [name, value] : variant.env) {
    RETURN_IF_ERROR(
        UnderField(entry.path(), CheckEnvName(FieldPath("env", name), name)));
  }
  if (!variant.image.empty())
    RETURN_IF_ERROR(
        ImageReference::Parse(variant.image, entry["image"].path()).status());
  if (flavor == Flavor::kMutation || variant.instances.has_value()) {
    return entry["instances"]
        .GetInteger(0, std::numeric_limits<int32_t>::max())
        .status();
  }
  return absl::OkStatus();
}

}  // namespace

std::string_view GetVariantsField(Flavor flavor) {
  return flavor == Flavor::kMutation ? "variants" : "mutations";
}

std::string_view GetShortKindName(Flavor flavor) {
  return flavor == Flavor::kMutation ? "mut" : "md";
}

const std::vector<std::string_view>& GetVariantFieldNames() {
  static const absl::NoDestructor kNames(
      kVariantFields | std::views::transform(&VariantField::name) |
      std::ranges::to<std::vector>());
  return *kNames;
}

absl::StatusOr<Variant> ParseVariant(const Field& entry, Flavor flavor,
                                     const Json& spec) {
  RETURN_IF_ERROR(entry.CheckObject());
  RETURN_IF_ERROR(entry.CheckKnownKeys(GetVariantFieldNames()));
  Variant variant;
  variant.path = entry.path();
  ASSIGN_OR_RETURN(variant.label, entry["label"].GetOptionalString());
  ASSIGN_OR_RETURN(variant.env, entry["env"].GetStringMap());
  if (const Field instances = entry["instances"]; instances.present()) {
    ASSIGN_OR_RETURN(variant.instances,
                     instances.GetInteger(std::numeric_limits<int64_t>::min(),
                                          std::numeric_limits<int64_t>::max()));
  }
  ASSIGN_OR_RETURN(variant.image, entry["image"].GetOptionalString());
  RETURN_IF_ERROR(entry["patch"].CheckOptionalObject());
  variant.patch = entry["patch"].json();
  ASSIGN_OR_RETURN(const std::optional<absl::Time> expires_at,
                   ParseOptionalTime(entry["expiresAt"]));
  variant.expires_at = expires_at.value_or(absl::InfiniteFuture());
  ASSIGN_OR_RETURN(variant.restarted_at,
                   ParseOptionalTime(entry["restartedAt"]));
  ASSIGN_OR_RETURN(variant.successors, entry["successors"].GetStringList());
  variant.validation_error = ValidateVariant(entry, variant, flavor, spec);
  return variant;
}

absl::StatusOr<VariantSet> ParseVariantSet(const Field& spec, Flavor flavor) {
  const Field list = spec[GetVariantsField(flavor)];
  std::vector<std::string_view> fields = {
      "deployment", GetVariantsField(flavor), "matrix", "service", "isolate",
      "rollout",    "restartOnConfigChange"};
  if (flavor == Flavor::kMutation) fields.emplace_back("tokenPolicy");
  RETURN_IF_ERROR(spec.CheckKnownKeys(fields));
  RETURN_IF_ERROR(CheckBase(spec["deployment"]));
  if (list.json().size() > kMaxVariants)
    return MakeTooManyVariantsError(list.path(), list.json().size());

  VariantSet variant_set;
  RETURN_IF_ERROR(ParseOptionalFields(spec, variant_set));
  variant_set.base = spec["deployment"].json();
  SanitizeBase(variant_set.base);
  variant_set.base_name = GetStringAt(variant_set.base, {"metadata", "name"});
  ASSIGN_OR_RETURN(const std::vector<Field> entries, list.GetList());
  absl::flat_hash_set<std::string> labels;
  for (const Field& entry : entries) {
    ASSIGN_OR_RETURN(Variant variant, ParseVariant(entry, flavor, spec.json()));
    if (!labels.insert(variant.label).second && variant.validation_error.ok()) {
      variant.validation_error =
          FieldError(entry["label"].path(),
                     absl::StrCat(QuoteString(variant.label),
                                  " duplicates an earlier variant's label"),
                     absl::StatusCode::kAlreadyExists);
    }
    variant_set.variants.push_back(std::move(variant));
  }
  ASSIGN_OR_RETURN(std::vector<Variant> matrix_variants,
                   ExpandMatrix(spec["matrix"]));
  for (Variant& variant : matrix_variants) {
    if (!labels.insert(variant.label).second)
      return spec["matrix"].MakeError(
          absl::StrCat("generates the label ", QuoteString(variant.label),
                       ", which duplicates another variant's label"));
    variant.validation_error =
        CheckChildNames(variant.path, variant.label, spec.json());
    variant_set.variants.push_back(std::move(variant));
  }
  if (variant_set.variants.size() > kMaxVariants)
    return MakeTooManyVariantsError(spec["matrix"].path(),
                                    variant_set.variants.size());
  return variant_set;
}

absl::StatusOr<TokenPolicy> ParseTokenPolicy(const Field& policy) {
  RETURN_IF_ERROR(policy.CheckKnownKeys({"env", "maxInstances", "images"}));
  TokenPolicy parsed;
  ASSIGN_OR_RETURN(const std::vector<std::string> names,
                   policy["env"].GetStringList());
  if (policy["env"].present()) parsed.env.emplace(names.begin(), names.end());
  ASSIGN_OR_RETURN(
      parsed.max_instances,
      policy["maxInstances"].GetIntegerOrDefault(parsed.max_instances, 0));
  ASSIGN_OR_RETURN(const std::vector<Field> images, policy["images"].GetList());
  for (const Field& entry : images) {
    ASSIGN_OR_RETURN(const std::string image_text, entry.GetString());
    ASSIGN_OR_RETURN(const ImageReference image,
                     ImageReference::Parse(image_text, entry.path()));
    if (!image.tag.empty() || !image.digest.empty())
      return entry.MakeError(
          "must be a repository, with no tag or digest, got " +
          QuoteString(image_text));
    parsed.repositories.insert(image.GetRepository());
  }
  return parsed;
}

absl::Status MakeTooManyVariantsError(std::string_view field,
                                      size_t variant_count) {
  return FieldError(field,
                    absl::StrCat("a resource may have at most ", kMaxVariants,
                                 " variants, got ", variant_count,
                                 "; split them across several resources"));
}

std::string FormatDeploymentName(std::string_view base_name,
                                 std::string_view label) {
  return absl::StrCat(base_name, "-", label);
}

}  // namespace mutant::planner::mutation
