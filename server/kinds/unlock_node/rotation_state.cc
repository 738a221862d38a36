
#include "server/kinds/unlock_node/rotation_state.h"

#include <optional>

#include "absl/strings/ascii.h"
#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/planner/metadata_keys.h"

namespace mutant::planner::unlock_node {
namespace {

// Keys in the stored annotation.
constexpr char kPendingRevocationKey[] = "doomed";
constexpr char kCleanupPendingKey[] = "unswept";
constexpr char kDesiredMinVersionKey[] = "needed";

}  // namespace

RotationState RotationState::FromSecret(const Json& secret) {
  const Json json = ParseJsonOrNull(
      GetStringAt(secret, {"metadata", "annotations", kStateAnnotation}));
  const Json& credential_json = GetValueAt(json, {"credential"});
  const Json& versions_json = GetValueAt(json, {"versions"});
  RotationState state = {
      .is_managed = credential_json.is_object(),
      .data = DecodeSecretData(secret),
      .credential = {GetStringAt(credential_json, {"current"}),
                     GetStringAt(credential_json, {"target"}),
                     GetStringAt(credential_json, {"previous"}),
                     GetStringAt(credential_json, {kPendingRevocationKey}),
                     GetStringAt(credential_json, {"digest"}),
                     GetIntAt(credential_json, {"number"}),
                     !GetBoolAt(credential_json, {kCleanupPendingKey}),
                     absl::FromUnixMillis(GetIntAt(credential_json, {"since"})),
                     GetStringAt(credential_json, {"refusedLogin"}),
                     GetStringAt(credential_json, {"refusalCause"}),
                     GetIntAt(credential_json, {"failedVerifications"}),
                     absl::FromUnixMillis(
                         GetIntAt(credential_json, {"nextIssue"}))},
      .versions = {GetIntAt(versions_json, {"current"}),
                   GetIntAt(versions_json, {"target"}),
                   GetIntAt(versions_json, {"oldest"}),
                   GetIntAt(versions_json, {kDesiredMinVersionKey}),
                   absl::FromUnixMillis(GetIntAt(versions_json, {"since"})),
                   std::nullopt}};
  if (versions_json.contains("requestedAt"))
    state.versions.rotation_requested_at =
        absl::FromUnixMillis(GetIntAt(versions_json, {"requestedAt"}));
  // Values created from files usually have a trailing newline.
  for (auto& [key, value] : state.data) absl::StripAsciiWhitespace(&value);
  return state;
}

Json RotationState::ToPatch(const StringMap& changed_data) const {
  Json json;
  json["credential"] = {
      {"current", credential.current},
      {"target", credential.target},
      {"previous", credential.previous},
      {kPendingRevocationKey, credential.pending_revocation},
      {"digest", credential.secret_id_digest},
      {"number", credential.rotation_number},
      {kCleanupPendingKey, !credential.is_cleanup_done},
      {"since", absl::ToUnixMillis(credential.rotated_at)},
      {"refusedLogin", credential.refused_login_digest},
      {"refusalCause", credential.refusal_cause},
      {"failedVerifications", credential.failed_verification_count},
      {"nextIssue", absl::ToUnixMillis(credential.next_issue_time)}};
  if (versions.current > 0)
    json["versions"] = {
        {"current", versions.current},
        {"target", versions.target},
        {"oldest", versions.min_decryption_version},
        {kDesiredMinVersionKey, versions.desired_min_decryption_version},
        {"since", absl::ToUnixMillis(versions.rotated_at)}};
  if (versions.rotation_requested_at.has_value())
    json["versions"]["requestedAt"] =
        absl::ToUnixMillis(*versions.rotation_requested_at);
  Json patch;
  patch["metadata"]["annotations"][kStateAnnotation] = PrintJson(json);
  SetOrErase(patch, "data", EncodeSecretData(changed_data));
  return patch;
}

ProjectedObject<RotationState> ProjectCredentialSecret(const Json& json) {
  ProjectedObject<RotationState> object = {ProjectPatchTarget(json)};
  const bool has_credential_suffix = object.name.ends_with(kRotatorSuffix) ||
                                     object.name.ends_with(kUnlockerSuffix);
  object.projection =
      has_credential_suffix ? RotationState::FromSecret(json) : RotationState();
  return object;
}

}  // namespace mutant::planner::unlock_node
