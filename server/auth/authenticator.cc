#include "server/auth/authenticator.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "manifest/json/json.h"
#include "re2/re2.h"
#include "server/auth/token_policy.h"
#include "server/planner/projection/child_projection.h"
#include "server/service/errors.h"
#include "server/service/revisions.h"

namespace mutant::auth {
namespace {

// The author that history records for a resource token.
constexpr char kResourceTokenCallerName[] = "own token";

absl::Status MakeResourceTokenDeniedError() {
  return absl::PermissionDeniedError(
      "a resource token may only read its resource, edit that resource's "
      "variants, or use its keys; check the requested namespace and name");
}

absl::Status MakeUnknownTokenError() {
  return absl::UnauthenticatedError(
      "the bearer token is not known; it may have expired or been rotated");
}

// Only tokens in JSON Web Token format are sent to the API server for review.
bool HasJwtFormat(std::string_view token) {
  static const LazyRE2 kJwt = {R"([\w-]+\.[\w-]+\.[\w-]+)"};
  return RE2::FullMatch(token, *kJwt);
}

}  // namespace

absl::Status Caller::Authorize(Action action, const service::Key& key) {
  if (has_resource_token())
    return IsAllowedForResourceToken(action) &&
                   std::ranges::contains(token_resources_, key)
               ? absl::OkStatus()
               : MakeResourceTokenDeniedError();
  if (authorizer_ == nullptr) return absl::OkStatus();
  if (!key.kind.empty()) {
    RETURN_IF_ERROR(authorizer_->Authorize(user_, action, key));
  } else {
    for (const planner::Kind* kind : context_->scope.kinds)
      RETURN_IF_ERROR(authorizer_->Authorize(user_, action,
                                             {kind->name(), key.ns, key.name}));
  }
  authorized_actions_.emplace(
      action == Action::kEditVariants ? Action::kUpdate : action, key);
  return absl::OkStatus();
}

absl::Status Caller::CheckResourceToken(
    const storage::Resource& resource) const {
  return !has_resource_token() ||
                 resource.sync_report.token_digest == token_digest_
             ? absl::OkStatus()
             : MakeResourceTokenDeniedError();
}

absl::Status Caller::CheckServiceAccountToken() const {
  if (authorizer_ == nullptr) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Json user, authorizer_->AuthenticateToken(token_));
  return user.is_null() ? MakeUnknownTokenError() : absl::OkStatus();
}

service::Author Caller::MakeAuthor() const {
  if (has_resource_token())
    return {
        .name = name_,
        .identity = token_digest_,
        .authorize_open = std::bind_front(&Caller::CheckResourceToken, this),
        .authorize_save = CheckTokenPolicy};
  service::Author author = {.name = name_, .identity = name_};
  if (authorizer_ == nullptr) return author;
  // The verb (create or update) was authorized according to whether the
  // resource existed, which may have changed before the transaction.
  author.authorize_open = [this](const storage::Resource& resource) {
    const bool create_authorized =
        authorized_actions_.contains({Action::kCreate, resource.key});
    if (service::IsAbsent(resource))
      return create_authorized
                 ? absl::OkStatus()
                 : service::MakeResourceNotFoundError(resource.key);
    return create_authorized && !authorized_actions_.contains(
                                    {Action::kUpdate, resource.key})
               ? service::MakeResourceExistsError(resource.key)
               : absl::OkStatus();
  };
  return author;
}

Authenticator::Authenticator(const service::ServiceContext& context,
                             std::string_view admin_token)
    : context_(context),
      admin_digest_(planner::ComputeTokenDigest(admin_token)),
      authorizer_(
          context.cluster == nullptr
              ? nullptr
              : std::make_unique<DelegatingAuthorizer>(*context.cluster)) {}

absl::StatusOr<Caller> Authenticator::Authenticate(
    std::string_view authorization) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) {
    return absl::UnauthenticatedError(
        "missing bearer token; send the header \"authorization: Bearer TOKEN\" "
        "with the admin token (admin.token in the data directory), a resource "
        "token or a ServiceAccount token");
  }
  const std::string_view token =
      absl::StripAsciiWhitespace(authorization.substr(kScheme.size()));
  // Compare digests, so that timing reveals nothing about the token.
  Caller caller(context_);
  caller.token_digest_ = planner::ComputeTokenDigest(token);
  caller.name_ = "admin";
  if (caller.token_digest_ == admin_digest_) return caller;

  RETURN_IF_ERROR(context_.store.Read([&](const storage::Snapshot& snapshot) {
    caller.token_resources_ =
        snapshot.FindKeysByTokenDigest(caller.token_digest_);
  }));
  caller.name_ = kResourceTokenCallerName;
  if (caller.has_resource_token()) return caller;

  if (authorizer_ == nullptr || !HasJwtFormat(token))
    return MakeUnknownTokenError();
  ASSIGN_OR_RETURN(caller.user_, authorizer_->AuthenticateToken(token));
  if (caller.user_.is_null()) return MakeUnknownTokenError();
  caller.name_ = GetStringAt(caller.user_, {"username"});
  caller.authorizer_ = authorizer_.get();
  caller.token_ = token;
  return caller;
}

}  // namespace mutant::auth
