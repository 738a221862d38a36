#include "server/kinds/kcd/spec.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field.h"
#include "manifest/image.h"
#include "manifest/names.h"
#include "re2/re2.h"

namespace mutant::planner::kcd {
namespace {

constexpr size_t kMaxVerifiers = 20;

// 0 selects `default_seconds`, because manifests serialized from Go structs
// contain 0 for unset fields.
absl::StatusOr<absl::Duration> ParseSeconds(const Field& field,
                                            int64_t default_seconds) {
  ASSIGN_OR_RETURN(const int64_t seconds, field.GetIntegerOrDefault(0, 0));
  return absl::Seconds(seconds == 0 ? default_seconds : seconds);
}

absl::StatusOr<std::string> ParseObjectName(const Field& field) {
  ASSIGN_OR_RETURN(std::string name, field.GetString());
  RETURN_IF_ERROR(CheckDnsSubdomain(field.path(), name));
  return name;
}

// Appends the path of each key of `object` that is not in `known_keys` to
// `spec.unknown_fields`.
absl::Status CollectUnknownFields(
    const Field& object, const std::vector<std::string_view>& known_keys,
    Spec& spec) {
  RETURN_IF_ERROR(object.CheckOptionalObject());
  for (const auto& item : object.json().items()) {
    if (!std::ranges::contains(known_keys, item.key()))
      spec.unknown_fields.push_back(object[item.key()].path());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Verifier>> ParseVerifiers(const Field& list,
                                                     Spec& spec) {
  ASSIGN_OR_RETURN(const std::vector<Field> entries, list.GetList());
  if (entries.size() > kMaxVerifiers)
    return list.MakeError(absl::StrCat("must have at most ", kMaxVerifiers,
                                       " entries, got ", entries.size()));
  std::vector<Verifier> verifiers;
  for (const Field& entry : entries) {
    RETURN_IF_ERROR(CollectUnknownFields(
        entry, {"kind", "image", "tag", "annotations"}, spec));
    if (GetStringAt(entry.json(), {"kind"}) != "Image")
      return entry["kind"].MakeError("must be Image");
    ASSIGN_OR_RETURN(const std::string image, entry["image"].GetString());
    ASSIGN_OR_RETURN(const std::string tag, entry["tag"].GetOptionalString());
    Verifier& verifier = verifiers.emplace_back();
    verifier.image = absl::StrCat(image, tag.empty() ? "" : ":", tag);
    RETURN_IF_ERROR(
        ImageReference::Parse(verifier.image, entry["image"].path()).status());
    ASSIGN_OR_RETURN(verifier.annotations, entry["annotations"].GetStringMap());
  }
  return verifiers;
}

absl::Status ParseImageSource(const Field& field, Spec& spec) {
  ASSIGN_OR_RETURN(spec.repository, field["imageRepo"].GetString());
  ASSIGN_OR_RETURN(
      const ImageReference image,
      ImageReference::Parse(spec.repository, field["imageRepo"].path()));
  if (!image.tag.empty() || !image.digest.empty())
    return field["imageRepo"].MakeError(
        "must be a repository name without a tag or digest, got " +
        QuoteString(spec.repository));
  ASSIGN_OR_RETURN(spec.tag, field["tag"].GetString());
  if (!IsImageTag(spec.tag))
    return field["tag"].MakeError(
        absl::StrCat(QuoteString(spec.tag), " is not a valid image tag"));
  ASSIGN_OR_RETURN(spec.version_syntax,
                   field["versionSyntax"].GetOptionalString());
  if (spec.version_syntax.empty()) spec.version_syntax = "[0-9a-f]{5,40}";
  if (const RE2 version_pattern(spec.version_syntax, RE2::Quiet);
      !version_pattern.ok())
    return field["versionSyntax"].MakeError(
        "is not a valid regular expression: " +
        TruncateString(version_pattern.error(), 200));
  ASSIGN_OR_RETURN(spec.poll_interval,
                   ParseSeconds(field["pollIntervalSeconds"], 60));
  ASSIGN_OR_RETURN(spec.liveness_timeout,
                   ParseSeconds(field["livenessSeconds"], 300));
  ASSIGN_OR_RETURN(const std::vector<Field> secrets,
                   field["imagePullSecrets"].GetList());
  for (const Field& secret : secrets) {
    ASSIGN_OR_RETURN(
        spec.pull_secrets.emplace_back(),
        ParseObjectName(secret.json().is_object() ? secret["name"] : secret));
  }
  return absl::OkStatus();
}

absl::Status ParseStrategy(const Field& strategy, Spec& spec) {
  RETURN_IF_ERROR(
      CollectUnknownFields(strategy, {"kind", "blueGreen", "verify"}, spec));
  ASSIGN_OR_RETURN(spec.pre_traffic_verifiers,
                   ParseVerifiers(strategy["verify"], spec));
  ASSIGN_OR_RETURN(const std::string kind,
                   strategy["kind"].GetOptionalString());
  if (kind.empty() || kind == "Simple") return absl::OkStatus();
  if (kind != "ServiceBlueGreen")
    return strategy["kind"].MakeError(
        "must be Simple, ServiceBlueGreen or unset, got " + QuoteString(kind));
  const Field field = strategy["blueGreen"];
  RETURN_IF_ERROR(CollectUnknownFields(
      field,
      {"serviceName", "verificationServiceName", "labelNames", "scaleDown"},
      spec));
  BlueGreenSpec& blue_green = spec.blue_green.emplace();
  ASSIGN_OR_RETURN(blue_green.service_name,
                   ParseObjectName(field["serviceName"]));
  ASSIGN_OR_RETURN(blue_green.verification_service_name,
                   field["verificationServiceName"].GetOptionalString());
  if (blue_green.verification_service_name == blue_green.service_name)
    return field["verificationServiceName"].MakeError(
        "must differ from serviceName");
  ASSIGN_OR_RETURN(blue_green.label_names, field["labelNames"].GetStringList());
  if (blue_green.label_names.empty())
    return field["labelNames"].MakeError(
        "must list the labels that distinguish the pods of the two "
        "Deployments");
  ASSIGN_OR_RETURN(blue_green.scale_down, field["scaleDown"].GetBoolean());
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckPublishedSchema(const Field& spec) {
  RETURN_IF_ERROR(spec.CheckOptionalObject());
  if (spec.json().empty()) return absl::OkStatus();
  for (const Field& field :
       {spec["tag"], spec["imageRepo"], spec["selector"][kSelectorKey]})
    RETURN_IF_ERROR(field.GetString().status());
  if (!spec["container"]["name"].present())
    return spec["container"]["name"].MakeError("is required");
  RETURN_IF_ERROR(spec["versionSyntax"].GetOptionalString().status());
  for (const Field& field :
       {spec["pollIntervalSeconds"], spec["livenessSeconds"]}) {
    if (field.present())
      RETURN_IF_ERROR(field
                          .GetInteger(std::numeric_limits<int64_t>::min(),
                                      std::numeric_limits<int64_t>::max())
                          .status());
  }
  return absl::OkStatus();
}

absl::StatusOr<Spec> ParseSpec(const Field& spec) {
  Spec parsed;
  RETURN_IF_ERROR(CollectUnknownFields(
      spec,
      {"imageRepo", "tag", "versionSyntax", "pollIntervalSeconds",
       "livenessSeconds", "timeoutSeconds", "imagePullSecrets", "selector",
       "container", "strategy", "config", "rollback", "history"},
      parsed));
  RETURN_IF_ERROR(ParseImageSource(spec, parsed));
  RETURN_IF_ERROR(spec["selector"][kSelectorKey].GetString().status());
  ASSIGN_OR_RETURN(parsed.selector, spec["selector"].GetStringMap());
  RETURN_IF_ERROR(
      CollectUnknownFields(spec["container"], {"name", "verify"}, parsed));
  ASSIGN_OR_RETURN(parsed.container, spec["container"]["name"].GetString());
  ASSIGN_OR_RETURN(parsed.pre_rollout_verifiers,
                   ParseVerifiers(spec["container"]["verify"], parsed));
  RETURN_IF_ERROR(ParseStrategy(spec["strategy"], parsed));
  ASSIGN_OR_RETURN(parsed.timeout, ParseSeconds(spec["timeoutSeconds"], 900));
  RETURN_IF_ERROR(CollectUnknownFields(spec["rollback"], {"enabled"}, parsed));
  ASSIGN_OR_RETURN(parsed.rollback_enabled,
                   spec["rollback"]["enabled"].GetBoolean());
  RETURN_IF_ERROR(
      CollectUnknownFields(spec["config"], {"name", "key"}, parsed));
  if (!GetStringAt(spec.json(), {"config", "name"}).empty()) {
    ASSIGN_OR_RETURN(parsed.config_map_name,
                     ParseObjectName(spec["config"]["name"]));
    ASSIGN_OR_RETURN(parsed.config_map_key, spec["config"]["key"].GetString());
  }
  return parsed;
}

}  // namespace mutant::planner::kcd
