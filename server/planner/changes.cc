#include "server/planner/changes.h"

#include <set>
#include <utility>

namespace mutant::planner {

Changes ComputeChanges(const Plan& plan, const ObservedState& observed) {
  Changes changes;
  std::set<ChildId> desired_ids;
  for (const Child& child : plan.children) {
    desired_ids.insert(child.id);
    if (child.management_policy == Child::kRetain) continue;
    ChildSyncState sync_state = ComputeSyncState(child, observed);
    if (sync_state.state != ChildSyncState::kInSync &&
        sync_state.state != ChildSyncState::kTerminating && !sync_state.paused)
      changes.writes.push_back({&child, std::move(sync_state)});
  }
  for (const auto& [id, live] : observed.children) {
    if (desired_ids.contains(id) || live->terminating) continue;
    if (observed.paused || IsPaused(live->annotations)) {
      changes.paused_deletions.push_back(id);
    } else {
      changes.deletions.push_back({id, live.get()});
    }
  }
  return changes;
}

}  // namespace mutant::planner
