#ifndef KUBERNETES_CLIENT_CLIENT_H_
#define KUBERNETES_CLIENT_CLIENT_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock_interface.h"
#include "absl/time/time.h"
#include "base/http/client.h"
#include "kubernetes/api/object.h"
#include "kubernetes/client/config.h"
#include "kubernetes/client/credential_provider.h"
#include "manifest/json/json.h"

namespace mutant::kube {

inline constexpr std::string_view kFieldManager = "mutantd";

// A request to the API server. Writes other than status updates use strict
// field validation.
struct ApiRequest {
  std::string method;
  std::string path;
  std::string body = {};
  absl::Duration timeout = absl::Seconds(35);
  // Opaque to the client. SendMany passes it to `on_response`.
  size_t request_id = 0;
};

// An empty `ns` means a cluster-scoped object, or all namespaces.
ApiRequest MakeGetRequest(const ApiType& type, std::string_view ns,
                          std::string_view name);
ApiRequest MakeCreateRequest(const ApiType& type, const Json& object);
// `object` should include its UID and resourceVersion as preconditions.
ApiRequest MakeUpdateRequest(const ApiType& type, const Json& object);
ApiRequest MakeUpdateStatusRequest(const ApiType& type, const Json& object);
// A strategic merge patch.
ApiRequest MakePatchRequest(const ApiType& type, const Json& object);
// Adds dryRun=All to a create, update, status update or patch request.
ApiRequest MakeDryRunRequest(ApiRequest write_request);
// The request fails unless the object still has this UID and resourceVersion.
ApiRequest MakeDeleteRequest(const ApiType& type, const Object& object,
                             bool orphan = false);

struct ResourceSelector {
  ApiType type;
  std::string ns = {};
  std::string label_selector = {};
  std::string field_selector = {};
};

struct ApiResponse {
  Json body;
  std::vector<std::string> warnings;
};

// A client for one Kubernetes API server. Thread-safe.
//
// A 429 is retried after its Retry-After delay, for up to five attempts. A 401
// is retried once with reloaded credentials. Errors contain the server's
// message, and HTTP statuses map to these codes:
//   INVALID_ARGUMENT  400, 413, 422       ALREADY_EXISTS  409 on a create
//   UNAUTHENTICATED   401                 ABORTED         any other 409
//   PERMISSION_DENIED 403, 405            OUT_OF_RANGE    410
//   NOT_FOUND         404                 RESOURCE_EXHAUSTED 429
// After any other code, a write may or may not have taken effect.
class Client {
 public:
  explicit Client(Config config,
                  std::unique_ptr<http::Transport> transport =
                      std::make_unique<http::Client>(),
                  absl::Clock& clock = absl::Clock::GetRealClock())
      : server_(config.server),
        credentials_(std::move(config)),
        transport_(std::move(transport)),
        clock_(clock) {}

  const std::string& server() const { return server_; }
  absl::Clock& clock() const { return clock_; }

  absl::StatusOr<ApiResponse> Send(ApiRequest api_request);

  // Sends requests from `next_request` until it returns nullopt, at most 16 at
  // a time. Calls `on_response` for each, on the calling thread.
  void SendMany(
      absl::FunctionRef<std::optional<ApiRequest>()> next_request,
      absl::FunctionRef<void(size_t request_id, absl::StatusOr<ApiResponse>)>
          on_response);

  // Reads a consistent, paginated list and returns its resourceVersion. After
  // an error, `on_item` may have received only part of the list.
  absl::StatusOr<int64_t> List(const ResourceSelector& selector,
                               absl::FunctionRef<void(const Json&)> on_item);

  // Returns the version of `object` that its latest write replaced, or null if
  // that write
  // created it. OUT_OF_RANGE: the version has been compacted, which by default
  // happens 5 to 10 minutes after it was replaced.
  absl::StatusOr<Json> GetPreviousVersion(const ApiType& type,
                                          const Object& object);

  // Calls `on_event` for each event after `resource_version` until the stream
  // ends. After OK, watch again from the last observed version. After an error,
  // list again.
  //
  // The server is asked to end the stream after `timeout_seconds`. A stream
  // that is still open 10 s later is considered dead and is closed.
  absl::Status Watch(
      const ResourceSelector& selector, int64_t resource_version,
      absl::FunctionRef<void(std::string_view type, const Json& object)>
          on_event,
      int timeout_seconds = 30);

  // Completed requests by (method, HTTP status). Status 0 means no response.
  using RequestCounts = std::map<std::pair<std::string, int>, int64_t>;
  RequestCounts request_counts() const;

  // Fails all in-flight and future requests with CANCELLED.
  void Shutdown();

 private:
  absl::StatusOr<http::Request> MakeHttpRequest(const ApiRequest& api_request);
  // Returns the delay before a retry, or nullopt if there is to be no retry.
  std::optional<absl::Duration> GetRetryDelay(const http::Request& request,
                                              const http::Response& response,
                                              int attempt);
  absl::StatusOr<ApiResponse> ParseResponse(
      const absl::StatusOr<http::Response>& response) const;

  const std::string server_;
  CredentialProvider credentials_;
  const std::unique_ptr<http::Transport> transport_;
  absl::Clock& clock_;
  std::stop_source stop_source_;
  mutable absl::Mutex mutex_;
  RequestCounts request_counts_ ABSL_GUARDED_BY(mutex_);
};

// Whether a write that failed with `status` is known not to have taken effect.
bool IsDefiniteFailure(const absl::Status& status);

}  // namespace mutant::kube

#endif  // KUBERNETES_CLIENT_CLIENT_H_
