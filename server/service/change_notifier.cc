#include "server/service/change_notifier.h"

#include <algorithm>
#include <utility>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "server/service/errors.h"

namespace mutant::service {

absl::Status CallContext::CheckActive() const {
  if (is_cancelled())
    return absl::CancelledError("the client cancelled the call");
  return absl::Now() < deadline
             ? absl::OkStatus()
             : absl::DeadlineExceededError("the wait timed out");
}

ChangeNotifier::ChangeNotifier(const ServiceContext& context, Key filter)
    : stop_token_(context.stop_token),
      stop_callback_(stop_token_, [this] { Notify(); }),
      subscription_(context.store, std::move(filter),
                    [this](const storage::ChangeEvent&) { Notify(); }) {}

void ChangeNotifier::Notify() {
  const absl::MutexLock lock(mutex_);
  notified_ = true;
}

absl::Status ChangeNotifier::Wait(const CallContext& call_context) {
  while (true) {
    if (stop_token_.stop_requested()) return MakeShuttingDownError();
    RETURN_IF_ERROR(call_context.CheckActive());
    const absl::MutexLock lock(mutex_);
    if (mutex_.AwaitWithDeadline(
            absl::Condition(&notified_),
            std::min(call_context.deadline, absl::Now() + absl::Seconds(1)))) {
      notified_ = false;
      return absl::OkStatus();
    }
  }
}

}  // namespace mutant::service
