#ifndef SERVER_CONTROLLER_APPLY_CHILD_STATE_H_
#define SERVER_CONTROLLER_APPLY_CHILD_STATE_H_

#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "base/backoff.h"
#include "kubernetes/api/object.h"
#include "server/controller/apply/drift_correction.h"
#include "server/controller/reconcile_context.h"
#include "server/planner/child.h"
#include "server/planner/observed_state.h"

namespace mutant::controller {

// In-memory state of one child between reconciles. Safe to lose on restart.
struct ChildApplyState {
  std::optional<planner::ApplyError> apply_error;
  // UID of the child when `apply_error` occurred. Empty if it did not exist.
  std::string apply_error_uid;
  absl::Time retry_time = absl::InfinitePast();
  Backoff backoff{absl::Milliseconds(200), absl::Seconds(30)};

  // An admission policy that rejects a write can be removed at any time.
  Backoff rejection_backoff{absl::Seconds(10), absl::Minutes(5)};
  // The pod template that RestorePauses last checked.
  std::optional<size_t> checked_pod_template_hash;
  // Applying the same digest again counts as a drift correction.
  std::optional<std::string> last_applied_digest;
  DriftCorrectionLimiter drift_limiter;
};

using ChildApplyStates = std::map<planner::ChildId, ChildApplyState>;

// Returns the children of `cr` from the informer caches, with their apply
// errors. Clears the error of a child whose UID has changed, and a rejection
// whose retry is due.
planner::ObservedState ObserveChildren(const ReconcileContext& context,
                                       const Object& cr,
                                       ChildApplyStates& apply_states);

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_APPLY_CHILD_STATE_H_
