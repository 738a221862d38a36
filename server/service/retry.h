#ifndef SERVER_SERVICE_RETRY_H_
#define SERVER_SERVICE_RETRY_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/service/service_context.h"

namespace mutant::service {

enum class AttemptResult { kDone, kConflict };

// Repeats `attempt`, a read-modify-write of a Kubernetes object, while it
// returns kConflict. The delay between attempts doubles up to `max_delay`.
// Returns kConflict after 15 s or on shutdown.
absl::StatusOr<AttemptResult> RetryOnConflict(
    const ServiceContext& context, absl::Duration max_delay,
    absl::FunctionRef<absl::StatusOr<AttemptResult>()> attempt);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_RETRY_H_
