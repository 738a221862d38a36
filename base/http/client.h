// An HTTP client built on libcurl. It uses HTTP/2 if the server supports it,
// and does not follow redirects.

#ifndef BASE_HTTP_CLIENT_H_
#define BASE_HTTP_CLIENT_H_

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/http/transport.h"

namespace mutant::http {

// Each call runs on the caller's thread, over a pooled connection.
class Client final : public Transport {
 public:
  Client();
  ~Client() override;

  void SendMany(size_t max_in_flight,
                absl::FunctionRef<std::optional<Request>()> next_request,
                absl::FunctionRef<void(Request, absl::StatusOr<Response>)>
                    on_response) override;
  void Shutdown() override;

 private:
  class Session;

  std::unique_ptr<Session> AcquireSession();
  void ReleaseSession(std::unique_ptr<Session> session,
                      bool discard_connections);

  std::atomic<bool> shut_down_ = false;
  absl::Mutex mutex_;
  std::vector<std::unique_ptr<Session>> idle_sessions_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<Session*> active_sessions_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mutant::http

#endif  // BASE_HTTP_CLIENT_H_
