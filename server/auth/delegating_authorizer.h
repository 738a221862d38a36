#ifndef SERVER_AUTH_DELEGATING_AUTHORIZER_H_
#define SERVER_AUTH_DELEGATING_AUTHORIZER_H_

#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/auth/action.h"
#include "server/service/service_context.h"

namespace mutant::auth {

// Delegates authentication (TokenReview) and authorization
// (SubjectAccessReview) to the API server, and caches the results for a few
// seconds. Thread-safe.
//
// UNAVAILABLE or FAILED_PRECONDITION: the review request failed.
class DelegatingAuthorizer {
 public:
  explicit DelegatingAuthorizer(kube::Client& client) : client_(client) {}

  // Returns `status.user` of the TokenReview, or null if `token` is invalid.
  absl::StatusOr<Json> AuthenticateToken(std::string_view token);

  // PERMISSION_DENIED names the permission that `user` lacks. `key.kind` is
  // required; an empty namespace or name means all.
  absl::Status Authorize(const Json& user, Action action,
                         const service::Key& key);

 private:
  struct CachedReview {
    Json status;
    absl::Time expires_at;
  };

  // Returns the review's status. `result_field` is the boolean field of the
  // status that is true on success, and selects the cache TTL.
  absl::StatusOr<Json> SubmitReview(const ApiType& type, const Json& spec,
                                    std::string_view result_field);
  absl::Status CheckAccess(const Json& user, std::string_view verb,
                           const ApiType& type, const std::string& ns,
                           const std::string& name);

  kube::Client& client_;
  absl::Mutex mutex_;
  // Keyed by a digest of the review's spec, which may contain a token.
  absl::flat_hash_map<std::string, CachedReview> cache_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mutant::auth

#endif  // SERVER_AUTH_DELEGATING_AUTHORIZER_H_
