// Applies the desired children of a plan to the cluster and prunes the others.

#ifndef SERVER_CONTROLLER_APPLY_CHILD_APPLIER_H_
#define SERVER_CONTROLLER_APPLY_CHILD_APPLIER_H_

#include "absl/time/time.h"
#include "kubernetes/api/object.h"
#include "server/controller/apply/child_state.h"
#include "server/controller/reconcile_context.h"
#include "server/planner/child.h"
#include "server/planner/kind.h"

namespace mutant::controller {

struct ApplyResult {
  // A request was sent or an apply error was recorded, so `observed` is stale.
  bool attempted = false;
  // Operations remain, and the key has been requeued.
  bool incomplete = false;
  // Not ready if a child that is no longer desired could not be pruned.
  planner::HealthStatus prune_health;
};

// Creates, updates and prunes children concurrently, starting no request after
// 500 ms. Never writes an object that `cr` does not control. Every write has a
// precondition.
ApplyResult ApplyChildren(ReconcileContext& context, const Object& cr,
                          const planner::Plan& plan,
                          const planner::ObservedState& observed,
                          ChildApplyStates& apply_states);

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_APPLY_CHILD_APPLIER_H_
