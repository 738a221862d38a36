#include "server/controller/apply/child_state.h"

#include <string>

#include "server/planner/projection/child_projection.h"

namespace mutant::controller {

planner::ObservedState ObserveChildren(const ReconcileContext& context,
                                       const Object& cr,
                                       ChildApplyStates& apply_states) {
  const Shard& shard = context.shard;
  planner::ObservedState observed = planner::BuildObservedState(
      context.kind.traits().child_types,
      [&](const ApiType& type) {
        return shard.child_informer(type).ListByIndex(cr.ns, cr.uid);
      },
      [&](const std::string& index_key) {
        return !shard.autoscaler_informer()
                    ->ListByIndex(cr.ns, index_key)
                    .empty();
      });
  observed.paused = planner::IsPaused(cr.annotations);
  for (auto& [id, apply_state] : apply_states) {
    if (!apply_state.apply_error.has_value()) continue;
    const planner::LiveChild* live = observed.FindChild(id);
    const bool is_expired_rejection =
        apply_state.apply_error->cause == planner::ApplyError::kRejected &&
        apply_state.retry_time <= context.Now();
    if (!is_expired_rejection &&
        apply_state.apply_error_uid == (live == nullptr ? "" : live->uid)) {
      observed.apply_errors.emplace(id, *apply_state.apply_error);
    } else {
      apply_state.apply_error.reset();
    }
  }
  return observed;
}

}  // namespace mutant::controller
