#include "server/service/keys/resource_token_manager.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"
#include "server/service/errors.h"
#include "server/service/retry.h"
#include "server/service/sync_state/sync_state.h"

namespace mutant::service {

absl::StatusOr<std::string> ResourceTokenManager::Rotate(
    const WriteOptions& options, const Key& key, std::string_view etag) {
  RETURN_IF_ERROR(context_.scope.CheckContains(key));
  ASSIGN_OR_RETURN(const storage::Resource resource,
                   GetResource(context_, key));
  RETURN_IF_ERROR(CheckEtag(context_, resource, etag));
  if (context_.cluster != nullptr) {
    absl::StatusOr<std::string> token;
    const auto attempt = [&] {
      token = RotateInSecret(resource, options);
      return absl::IsAborted(token.status()) ? AttemptResult::kConflict
                                             : AttemptResult::kDone;
    };
    RETURN_IF_ERROR(RetryOnConflict(context_,
                                    /*max_delay=*/absl::Milliseconds(100),
                                    attempt)
                        .status());
    return token;
  }
  // After reconnecting, the Secret would make the old token valid again.
  if (!resource.sync_cursor.cr_uid.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the token of ", key,
        " is stored in a Secret, and mutantd is running without its cluster"));
  }
  if (options.validate_only) return "";
  std::string token = planner::GenerateToken();
  const absl::MutexLock lock(mutex_);
  RETURN_IF_ERROR(StoreDigest(resource, planner::ComputeTokenDigest(token)));
  return token;
}

absl::StatusOr<std::string> ResourceTokenManager::RotateInSecret(
    const storage::Resource& resource, const WriteOptions& options) {
  const Key& key = resource.key;
  const std::string name = GetKind(key).GetTokenSecretName(key.name);
  const auto wrap_error = [&](const absl::Status& status) {
    return WrapClusterError(
        absl::StrCat("cannot rotate the token in Secret ", key.ns, "/", name),
        status);
  };
  absl::StatusOr<kube::ApiResponse> reply =
      context_.cluster->Send(kube::MakeGetRequest(kSecrets, key.ns, name));
  if (!reply.ok()) return wrap_error(reply.status());
  const Object secret = ParseObjectMetadata(reply->body);
  if (resource.sync_cursor.cr_uid.empty() ||
      secret.controller.uid != resource.sync_cursor.cr_uid) {
    return wrap_error(absl::FailedPreconditionError(
        absl::StrCat("the Secret is not owned by ", key)));
  }
  if (options.validate_only) return "";

  const std::string request_digest =
      options.request_id.empty()
          ? ""
          : ComputeShortDigest({options.author.identity, options.request_id});
  if (request_digest.empty() ||
      GetValueOrEmpty(secret.annotations, planner::kRotationAnnotation) !=
          request_digest) {
    Json update = std::move(reply->body);
    update["metadata"].erase("managedFields");
    update["data"]["token"] = absl::Base64Escape(planner::GenerateToken());
    update["metadata"]["annotations"][planner::kRotationAnnotation] =
        request_digest;
    reply = context_.cluster->Send(kube::MakeUpdateRequest(kSecrets, update));
    if (!reply.ok()) return wrap_error(reply.status());
  }
  std::string token;
  absl::Base64Unescape(GetStringAt(reply->body, {"data", "token"}), &token);

  const absl::MutexLock lock(mutex_);
  const absl::Time now = context_.Now();
  std::erase_if(fences_, [&](const auto& entry) {
    return entry.second.expires_at < now;
  });
  if (RotationFence& fence = fences_[key];
      GetResourceVersion(reply->body) >= fence.min_resource_version) {
    fence = {GetResourceVersion(reply->body), now + absl::Minutes(2)};
    RETURN_IF_ERROR(StoreDigest(resource, planner::ComputeTokenDigest(token)));
  }
  return token;
}

absl::Status ResourceTokenManager::ObserveSecret(
    const storage::Resource& resource, const std::string& digest,
    int64_t resource_version) {
  if (digest == resource.sync_report.token_digest) return absl::OkStatus();
  const absl::MutexLock lock(mutex_);
  const auto fence = fences_.find(resource.key);
  if (fence != fences_.end() && resource_version != 0 &&
      resource_version < fence->second.min_resource_version &&
      context_.Now() < fence->second.expires_at) {
    return absl::OkStatus();
  }
  return StoreDigest(resource, digest);
}

absl::Status ResourceTokenManager::StoreDigest(
    const storage::Resource& resource, const std::string& digest) {
  // A replaced token must remain invalid after power loss.
  const bool is_initial_digest =
      resource.sync_report.token_digest.empty() && context_.cluster != nullptr;
  return UpdateReport(context_, resource,
                      is_initial_digest ? storage::Durability::kNoFsync
                                        : storage::Durability::kDurable,
                      [&](storage::Resource& current) {
                        current.sync_report.token_digest = digest;
                      });
}

}  // namespace mutant::service
