#include "server/controller/tasks/vault_task.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "manifest/json/json.h"
#include "server/clients/vault/vault_session.h"

namespace mutant::controller {
namespace {

using planner::VaultTask;
using vault::VaultSession;

// Keys in the metadata that Vault stores with each issued secret ID.
constexpr std::string_view kOwnerMetadataKey = "mutantd";
constexpr std::string_view kRotationMetadataKey = "rotation";

class VaultTaskExecutor {
 public:
  VaultTaskExecutor(http::Transport& transport, const VaultTask& task)
      : transport_(transport), task_(task) {}

  absl::StatusOr<Json> Run() {
    absl::StatusOr<Json> result = RunOperation();
    if (refused_role_path_.empty()) return result;
    return Json{{"refusedRole", refused_role_path_},
                {"cause", result.status().message()}};
  }

 private:
  absl::StatusOr<Json> RunOperation() {
    if (task_.operation == VaultTask::kVerifyLogin) {
      RETURN_IF_ERROR(LogIn(task_.target).status());
      return Json::object();
    }
    ASSIGN_OR_RETURN(rotator_session_, LogIn(task_.rotator));
    switch (task_.operation) {
      case VaultTask::kLookUpAccessor:
        return LookUpRotatorAccessor();
      case VaultTask::kIssueSecretId:
        return IssueSecretId();
      case VaultTask::kRevokeSecretIds:
        return RevokeSecretIds();
      case VaultTask::kRotateKey:
        return RotateTransitKey();
      default:
        return RetireKeyVersions();
    }
  }

  absl::StatusOr<std::unique_ptr<VaultSession>> LogIn(
      const VaultTask::AppRoleCredentials& credentials) {
    absl::StatusOr<std::unique_ptr<VaultSession>> session = VaultSession::LogIn(
        transport_,
        {task_.address, task_.ca_certificate, task_.vault_namespace},
        credentials.role_path, credentials.role_id, credentials.secret_id);
    if (absl::IsInvalidArgument(session.status()))
      refused_role_path_ = credentials.role_path;
    return session;
  }

  absl::StatusOr<Json> LookUpRotatorAccessor() {
    ASSIGN_OR_RETURN(const Json lookup_response,
                     rotator_session_->SendRequest(
                         "POST", task_.rotator.role_path + "/secret-id/lookup",
                         {{"secret_id", task_.rotator.secret_id}}));
    const std::string& accessor =
        GetStringAt(lookup_response, {"secret_id_accessor"});
    if (accessor.empty())
      return absl::FailedPreconditionError(
          absl::StrCat("the rotator's secret ID does not belong to role ",
                       task_.rotator.role_path));
    return Json{{"accessor", accessor}};
  }

  absl::StatusOr<Json> IssueSecretId() {
    const std::string& role_path = task_.target.role_path;
    ASSIGN_OR_RETURN(
        const Json role_id_response,
        rotator_session_->SendRequest("GET", role_path + "/role-id"));
    const Json metadata = {{kOwnerMetadataKey, task_.tag},
                           {kRotationMetadataKey, absl::StrCat(task_.version)}};
    ASSIGN_OR_RETURN(
        const Json secret_id_response,
        rotator_session_->SendRequest("POST", role_path + "/secret-id",
                                      {{"metadata", PrintJson(metadata)}}));
    const Json result = {
        {"roleId", GetValueAt(role_id_response, {"role_id"})},
        {"secretId", GetValueAt(secret_id_response, {"secret_id"})},
        {"accessor", GetValueAt(secret_id_response, {"secret_id_accessor"})}};
    for (const Json& value : result) {
      if (GetStringAt(value, {}).empty())
        return absl::UnavailableError(
            "Vault response has no role_id, secret_id or secret_id_accessor");
    }
    return result;
  }

  absl::StatusOr<Json> RevokeSecretIds() {
    const std::string& role_path = task_.target.role_path;
    // Vault returns 404 for an empty list.
    const absl::StatusOr<Json> list_response =
        rotator_session_->SendRequest("LIST", role_path + "/secret-id");
    if (!absl::IsNotFound(list_response.status()))
      RETURN_IF_ERROR(list_response.status());
    for (const std::string& accessor :
         GetStringListAt(list_response.value_or(Json()), {"keys"})) {
      if (std::ranges::contains(task_.retained, accessor)) continue;
      const Json request_body = {{"secret_id_accessor", accessor}};
      if (accessor != task_.pending_revocation) {
        const absl::StatusOr<Json> lookup_response =
            rotator_session_->SendRequest(
                "POST", role_path + "/secret-id-accessor/lookup", request_body);
        if (absl::IsNotFound(lookup_response.status())) continue;
        RETURN_IF_ERROR(lookup_response.status());
        int64_t rotation_number = 0;
        const bool is_owned =
            GetStringAt(*lookup_response, {"metadata", kOwnerMetadataKey}) ==
                task_.tag &&
            absl::SimpleAtoi(GetStringAt(*lookup_response,
                                         {"metadata", kRotationMetadataKey}),
                             &rotation_number);
        if (!is_owned || rotation_number > task_.version) continue;
      }
      RETURN_IF_ERROR(
          rotator_session_
              ->SendRequest("POST", role_path + "/secret-id-accessor/destroy",
                            request_body)
              .status());
    }
    return Json::object();
  }

  absl::StatusOr<Json> RotateTransitKey() {
    ASSIGN_OR_RETURN(const std::unique_ptr<VaultSession> unlocker_session,
                     LogIn(task_.target));
    ASSIGN_OR_RETURN(Json key,
                     rotator_session_->SendRequest("GET", task_.key_path));
    if (GetIntAt(key, {"latest_version"}) < task_.version) {
      RETURN_IF_ERROR(
          rotator_session_
              ->SendRequest("POST", task_.key_path + "/rotate", Json::object())
              .status());
      ASSIGN_OR_RETURN(key,
                       rotator_session_->SendRequest("GET", task_.key_path));
    }
    const int64_t latest_version = GetIntAt(key, {"latest_version"});
    const auto call_transit = [&](std::string_view operation_path,
                                  const Json& body) {
      std::string path = task_.key_path;
      constexpr std::string_view kKeysSegment = "/keys/";
      return unlocker_session->SendRequest(
          "POST",
          path.replace(path.rfind(kKeysSegment), kKeysSegment.size(),
                       operation_path),
          body);
    };
    const std::string test_plaintext =
        absl::Base64Escape(GenerateRandomHex(16));
    ASSIGN_OR_RETURN(
        const Json encrypt_response,
        call_transit("/encrypt/", {{"plaintext", test_plaintext},
                                   {"key_version", latest_version}}));
    ASSIGN_OR_RETURN(
        const Json decrypt_response,
        call_transit(
            "/decrypt/",
            {{"ciphertext", GetValueAt(encrypt_response, {"ciphertext"})}}));
    if (latest_version == 0 ||
        GetStringAt(decrypt_response, {"plaintext"}) != test_plaintext)
      return absl::FailedPreconditionError(
          "transit key verification failed: the unlocker's decrypted plaintext "
          "differs from the plaintext that it encrypted");
    return Json{{"latest", latest_version},
                {"oldest", GetValueAt(key, {"min_decryption_version"})}};
  }

  absl::StatusOr<Json> RetireKeyVersions() {
    ASSIGN_OR_RETURN(const Json key,
                     rotator_session_->SendRequest("GET", task_.key_path));
    const int64_t min_decryption_version =
        GetIntAt(key, {"min_decryption_version"});
    if (min_decryption_version < task_.version)
      RETURN_IF_ERROR(
          rotator_session_
              ->SendRequest("POST", task_.key_path + "/config",
                            {{"min_decryption_version", task_.version}})
              .status());
    return Json{{"oldest", std::max(min_decryption_version, task_.version)}};
  }

  http::Transport& transport_;
  const VaultTask& task_;
  std::unique_ptr<VaultSession> rotator_session_;
  std::string refused_role_path_;
};

}  // namespace

absl::StatusOr<Json> ExecuteVaultTask(http::Transport& transport,
                                      const VaultTask& task) {
  return VaultTaskExecutor(transport, task).Run();
}

}  // namespace mutant::controller
