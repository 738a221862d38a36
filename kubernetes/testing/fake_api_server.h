#ifndef KUBERNETES_TESTING_FAKE_API_SERVER_H_
#define KUBERNETES_TESTING_FAKE_API_SERVER_H_

#include <cstddef>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/http/transport.h"
#include "kubernetes/api/object.h"
#include "manifest/json/json.h"

namespace mutant::kube {

// An in-memory API server for unit tests, which need control over failures and
// event order. It implements create, get, list, watch, update, patch and
// delete, with preconditions and generations. It has no validation, defaulting
// or garbage collection; the tests in tests/e2e cover those on a real API
// server. Thread-safe.
class FakeApiServer {
 public:
  // Replaces the handling of a request. `forward` handles it normally.
  using Interceptor = std::function<absl::StatusOr<http::Response>(
      const http::Request&, absl::FunctionRef<http::Response()> forward)>;

  static constexpr char kUrl[] = "https://api.invalid";

  // The result must not outlive this object.
  std::unique_ptr<http::Transport> Connect();

  // Intercepts the requests whose "METHOD /path" partially matches the regular
  // expression `pattern`. A null `interceptor` removes the one for `pattern`.
  void Intercept(const std::string& pattern, Interceptor interceptor);

  // These act as another client, and bypass interceptors and TakeWrites.
  // GetObject returns null if there is no such object. PutObject creates or
  // replaces one, including its status, and throws on a conflict.
  Json GetObject(const ApiType& type, std::string_view ns,
                 std::string_view name);
  void PutObject(const ApiType& type, const Json& object);
  void DeleteObject(const ApiType& type, std::string_view ns,
                    std::string_view name);

  // Returns the writes received since the previous call, except those of Leases
  // and Events, each as "METHOD plural/name".
  std::vector<std::string> TakeWrites();

  // While paused, watches deliver no events, so informer caches become stale.
  void SetWatchesPaused(bool paused);

  // Blocks until every open watch has delivered all events, unless paused.
  void WaitForWatches();

  size_t CountOpenWatches();

 private:
  struct Route;
  struct WatchEvent {
    std::string type;
    std::string collection;
    Json object;
  };

  absl::StatusOr<http::Response> HandleRequest(
      const http::Request& request, const std::stop_token& stop_token);
  http::Response Execute(const std::string& method, const Route& route,
                         const Json& body);
  http::Response RunWatch(const Route& route, const http::Request& request,
                          const std::stop_token& stop_token);
  Json ListObjects(const Route& route) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Json ListStatusSubresources() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Assigns the next resourceVersion, and returns the resulting object.
  Json RecordEvent(std::string type, const Route& route, Json object)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  // Keyed by collection, such as /apis/apps/v1/deployments, namespace and name.
  std::map<std::tuple<std::string, std::string, std::string>, Json> objects_
      ABSL_GUARDED_BY(mutex_);
  // The event at index i has resourceVersion i + 1.
  std::vector<WatchEvent> events_ ABSL_GUARDED_BY(mutex_);
  // For each open watch, the number of events that it has processed.
  std::list<size_t> watch_positions_ ABSL_GUARDED_BY(mutex_);

  bool watches_paused_ ABSL_GUARDED_BY(mutex_) = false;
  std::map<std::string, Interceptor> interceptors_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::string> writes_ ABSL_GUARDED_BY(mutex_);
};

// Returns a response with a Kubernetes Status body.
http::Response MakeErrorResponse(int http_status, std::string_view reason);

}  // namespace mutant::kube

#endif  // KUBERNETES_TESTING_FAKE_API_SERVER_H_
