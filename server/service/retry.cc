#include "server/service/retry.h"

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/backoff.h"
#include "base/status_macros.h"
#include "base/stop_signals.h"
#include "server/service/service_context.h"

namespace mutant::service {

absl::StatusOr<AttemptResult> RetryOnConflict(
    const ServiceContext& context, absl::Duration max_delay,
    absl::FunctionRef<absl::StatusOr<AttemptResult>()> attempt) {
  Backoff backoff(absl::Milliseconds(2), max_delay);
  const absl::Time deadline = context.Now() + absl::Seconds(15);
  while (true) {
    ASSIGN_OR_RETURN(const AttemptResult result, attempt());
    if (result == AttemptResult::kDone || context.Now() > deadline ||
        !SleepUnlessStopped(backoff.GetNextDelay(), context.stop_token,
                            context.clock))
      return result;
  }
}

}  // namespace mutant::service
