#ifndef SERVER_AUTH_AUTHENTICATOR_H_
#define SERVER_AUTH_AUTHENTICATOR_H_

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "manifest/json/json.h"
#include "server/auth/action.h"
#include "server/auth/delegating_authorizer.h"
#include "server/service/resource_transaction.h"

namespace mutant::auth {

// An authenticated client, for the duration of one call. Not thread-safe.
class Caller {
 public:
  // Recorded in history and the audit log.
  const std::string& name() const { return name_; }
  // Unique per caller, unlike name().
  const std::string& identity() const {
    return has_resource_token() ? token_digest_ : name_;
  }
  // Whether the caller authenticated with a token scoped to one resource.
  bool has_resource_token() const { return !token_resources_.empty(); }
  // Whether authorization is delegated to Kubernetes.
  bool is_service_account() const { return authorizer_ != nullptr; }

  // PERMISSION_DENIED has the same message whether or not `key` exists. For a
  // filter, the caller needs permission for everything that it can match.
  absl::Status Authorize(Action action, const service::Key& key);

  // Revalidates a resource token against a newly read `resource`. Rejects it if
  // the token was rotated or the resource recreated since authentication.
  absl::Status CheckResourceToken(const storage::Resource& resource) const;
  // Revalidates a ServiceAccount token during a long-running call.
  absl::Status CheckServiceAccountToken() const;

  // Returns an Author that runs this caller's authorization checks inside the
  // write transaction. The Caller must outlive the result.
  service::Author MakeAuthor() const;

 private:
  friend class Authenticator;

  explicit Caller(const service::ServiceContext& context)
      : context_(&context) {}

  const service::ServiceContext* context_;
  std::string name_;
  std::string token_digest_;
  // Non-empty only for a resource token.
  std::vector<service::Key> token_resources_;
  // These fields are set only for a ServiceAccount.
  DelegatingAuthorizer* authorizer_ = nullptr;
  std::string token_;
  Json user_;
  std::set<std::pair<Action, service::Key>> authorized_actions_;
};

// Authenticates admin, resource and ServiceAccount tokens. Thread-safe.
class Authenticator {
 public:
  Authenticator(const service::ServiceContext& context,
                std::string_view admin_token);

  // `authorization` is the value of the Authorization header.
  // UNAUTHENTICATED: the bearer token is missing or invalid.
  absl::StatusOr<Caller> Authenticate(std::string_view authorization) const;

 private:
  const service::ServiceContext& context_;
  const std::string admin_digest_;
  // Null in offline mode.
  const std::unique_ptr<DelegatingAuthorizer> authorizer_;
};

}  // namespace mutant::auth

#endif  // SERVER_AUTH_AUTHENTICATOR_H_
