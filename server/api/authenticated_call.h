// Per-call logic shared by gRPC and REST handlers: authentication,
// authorization, watch quota, metrics and audit logging.

#ifndef SERVER_API_AUTHENTICATED_CALL_H_
#define SERVER_API_AUTHENTICATED_CALL_H_

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "server/api/backend.h"
#include "server/service/change_notifier.h"
#include "server/service/progress.h"
#include "server/service/resource_transaction.h"
#include "server/service/watch/resource_query.h"
#include "server/service/watch/wait_for_change.h"

namespace mutant::api {

// Transport-independent metadata of a request.
struct RequestInfo {
  // The RPC method name, such as "PutVariant". Must have static lifetime.
  std::string_view method;
  // The value of the Authorization header.
  std::string_view authorization;
  std::function<std::string()> get_peer_address;
  service::CallContext call_context;
};

// The state of one authenticated call. Not thread-safe.
class AuthenticatedCall {
 public:
  using Handler = absl::FunctionRef<absl::Status(AuthenticatedCall&)>;

  // Authenticates the caller and, on success, runs `handler`. Records call
  // metrics in either case. Writes an audit log entry unless the method is a
  // Get*, List*, Diff or Watch* method other than WatchKeys.
  static absl::Status Serve(const Backend& backend,
                            const RequestInfo& request_info, Handler handler);

  AuthenticatedCall(const Backend& backend, const RequestInfo& request_info,
                    auth::Caller caller)
      : backend_(backend),
        request_info_(request_info),
        caller_(std::move(caller)),
        start_time_(absl::Now()) {}

  const service::ServiceContext& service_context() const {
    return backend_.context;
  }
  const auth::Caller& caller() const { return caller_; }

  // PERMISSION_DENIED unless the caller may perform `action` on `key`. Adds
  // `key` to the audit log entry.
  absl::Status Authorize(auth::Action action, const service::Key& key);
  // Authorizes kCreate if `key` does not exist, and kUpdate otherwise.
  absl::Status AuthorizeCreateOrUpdate(const service::Key& key);
  // Validates `ns` and `name`, and authorizes `action` on the resulting key.
  // `name_field` is the request field that an invalid `name` is reported under.
  absl::StatusOr<service::Key> MakeAuthorizedKey(
      auth::Action action, const planner::Kind& kind, std::string_view ns,
      std::string_view name, std::string_view name_field = "name");

  // Blocks until `change` satisfies `condition` and returns the current
  // resource. A non-empty `label` restricts the wait to that variant. Releases
  // the MemoryLimiter permit first, and waits at most 10 minutes.
  absl::StatusOr<storage::Resource> WaitForCondition(
      service::WaitCondition condition, service::ResourceChange& change,
      std::string_view label) const;

  absl::StatusOr<service::ResourceView> Get(const planner::Kind& kind,
                                            std::string_view ns,
                                            std::string_view name);
  absl::StatusOr<service::ResourcePage> List(
      const service::ResourceQuery& query, int page_size,
      std::string_view page_token);
  // `send` returns false if the client has closed the stream.
  absl::Status Watch(const service::ResourceQuery& query,
                     std::string_view resume_token,
                     absl::FunctionRef<bool(service::WatchEvent)> send);

  // For streaming calls: checks that the token is still valid, that the caller
  // may still perform `action` on `filter`, and that it may read `resource`.
  absl::Status Reauthorize(auth::Action action, const service::Key& filter,
                           const storage::Resource& resource);
  const service::CallContext& call_context() const {
    return request_info_.call_context;
  }

 private:
  absl::Status RunHandler(Handler handler);

  const Backend& backend_;
  const RequestInfo& request_info_;
  auth::Caller caller_;
  absl::Time start_time_;
  // Keys passed to Authorize, for the audit log entry.
  std::vector<service::Key> audited_keys_;
};

}  // namespace mutant::api

#endif  // SERVER_API_AUTHENTICATED_CALL_H_
