#ifndef SERVER_SERVICE_CHANGE_NOTIFIER_H_
#define SERVER_SERVICE_CHANGE_NOTIFIER_H_

#include <functional>
#include <stop_token>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/service/service_context.h"
#include "storage/store.h"

namespace mutant::service {

// The deadline and cancellation state of a long-running call, such as a watch
// or a write that waits for readiness.
struct CallContext {
  absl::Time deadline = absl::InfiniteFuture();
  // Whether the client has cancelled the call. Polled about once a second.
  std::function<bool()> is_cancelled = [] { return false; };

  // Returns CANCELLED or DEADLINE_EXCEEDED if the call has ended, else OK.
  absl::Status CheckActive() const;
};

// Wakes one waiting thread when a resource that matches `filter` changes.
// Changes between calls to Wait are coalesced into one notification.
class ChangeNotifier {
 public:
  ChangeNotifier(const ServiceContext& context, Key filter);

  // Blocks until a change has occurred since the previous call or construction.
  // Errors: DEADLINE_EXCEEDED, CANCELLED, or UNAVAILABLE on shutdown.
  absl::Status Wait(const CallContext& call_context);

 private:
  void Notify();

  absl::Mutex mutex_;
  bool notified_ ABSL_GUARDED_BY(mutex_) = false;
  const std::stop_token stop_token_;
  const std::stop_callback<std::function<void()>> stop_callback_;
  const storage::Store::Subscription subscription_;
};

}  // namespace mutant::service

#endif  // SERVER_SERVICE_CHANGE_NOTIFIER_H_
