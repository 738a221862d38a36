#include "server/auth/delegating_authorizer.h"

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "kubernetes/client/client.h"
#include "manifest/json/json.h"
#include "server/service/errors.h"

namespace mutant::auth {
namespace {

constexpr ApiType kTokenReviews = {"authentication.k8s.io/v1", "TokenReview",
                                   "tokenreviews"};
constexpr ApiType kSubjectAccessReviews = {
    "authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews"};

constexpr absl::Duration kAllowedCacheTtl = absl::Seconds(10);
constexpr absl::Duration kDeniedCacheTtl = absl::Seconds(2);
constexpr size_t kMaxCacheEntries = 10'000;

}  // namespace

absl::StatusOr<Json> DelegatingAuthorizer::SubmitReview(
    const ApiType& type, const Json& spec, std::string_view result_field) {
  const std::string digest = ComputeDigest({type.kind, PrintJson(spec)});
  {
    const absl::MutexLock lock(mutex_);
    if (const auto it = cache_.find(digest);
        it != cache_.end() && client_.clock().TimeNow() < it->second.expires_at)
      return it->second.status;
  }
  kube::ApiRequest request = kube::MakeCreateRequest(
      type,
      {{"apiVersion", type.api_version}, {"kind", type.kind}, {"spec", spec}});
  request.timeout = absl::Seconds(5);
  const absl::StatusOr<kube::ApiResponse> reply =
      client_.Send(std::move(request));
  if (!reply.ok()) {
    return service::WrapClusterError(
        absl::IsPermissionDenied(reply.status())
            ? "mutantd cannot review ServiceAccount "
              "tokens; bind the ClusterRole "
              "system:auth-delegator to its ServiceAccount"
            : "cannot review the ServiceAccount token",
        reply.status());
  }
  const Json& status = GetValueAt(reply->body, {"status"});
  const absl::MutexLock lock(mutex_);
  if (cache_.size() >= kMaxCacheEntries) cache_.clear();
  cache_[digest] = {
      status, client_.clock().TimeNow() + (GetBoolAt(status, {result_field})
                                               ? kAllowedCacheTtl
                                               : kDeniedCacheTtl)};
  return status;
}

absl::StatusOr<Json> DelegatingAuthorizer::AuthenticateToken(
    std::string_view token) {
  ASSIGN_OR_RETURN(
      const Json status,
      SubmitReview(kTokenReviews, {{"token", token}}, "authenticated"));
  return GetBoolAt(status, {"authenticated"}) ? GetValueAt(status, {"user"})
                                              : Json();
}

absl::Status DelegatingAuthorizer::CheckAccess(const Json& user,
                                               std::string_view verb,
                                               const ApiType& type,
                                               const std::string& ns,
                                               const std::string& name) {
  Json spec = {{"user", GetValueAt(user, {"username"})},
               {"resourceAttributes",
                {{"verb", verb},
                 {"group", type.group()},
                 {"resource", type.plural},
                 {"namespace", ns},
                 {"name", name}}}};
  for (const char* field : {"uid", "groups", "extra"})
    SetOrErase(spec, field, GetValueAt(user, {field}));
  ASSIGN_OR_RETURN(const Json status,
                   SubmitReview(kSubjectAccessReviews, spec, "allowed"));
  if (GetBoolAt(status, {"allowed"})) return absl::OkStatus();
  return absl::PermissionDeniedError(
      absl::StrCat(GetStringAt(user, {"username"}), " may not ", verb, " ",
                   type.plural, name.empty() ? "" : " ", name,
                   ns.empty() ? " in all namespaces" : " in namespace " + ns,
                   "; grant the permission in a Role"));
}

absl::Status DelegatingAuthorizer::Authorize(const Json& user, Action action,
                                             const service::Key& key) {
  const planner::Kind& kind = service::GetKind(key);
  const auto check_resource_access = [&](std::string_view verb) {
    return CheckAccess(user, verb, kind.type(), key.ns, key.name);
  };
  const auto check_secret_access = [&](std::string_view verb,
                                       std::string_view suffix) {
    return CheckAccess(user, verb, kSecrets, key.ns,
                       absl::StrCat(key.name, suffix));
  };
  switch (action) {
    case Action::kGet:
      return check_resource_access("get");
    case Action::kWatch:
      return check_resource_access("watch");
    case Action::kList:
      return check_resource_access("list");
    // RBAC cannot restrict the create verb by resource name.
    case Action::kCreate:
      return CheckAccess(user, "create", kind.type(), key.ns, "");
    case Action::kEditVariants:
    case Action::kUpdate:
      return check_resource_access("update");
    case Action::kDelete:
      return check_resource_access("delete");
    case Action::kUseKeys:
      return check_secret_access("get", kind.traits().keys_secret_suffix);
    case Action::kManageKeys:
      return check_secret_access("update", kind.traits().keys_secret_suffix);
    case Action::kRotateToken:
      break;
  }
  RETURN_IF_ERROR(
      check_secret_access("get", kind.traits().token_secret_suffix));
  return check_secret_access("update", kind.traits().token_secret_suffix);
}

}  // namespace mutant::auth
