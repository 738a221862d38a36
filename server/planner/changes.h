#ifndef SERVER_PLANNER_CHANGES_H_
#define SERVER_PLANNER_CHANGES_H_

#include <vector>

#include "server/planner/child.h"
#include "server/planner/observed_state.h"
#include "server/planner/plan.h"

namespace mutant::planner {

struct ChildWrite {
  const Child* child;
  // `sync_state.live` is null for a create.
  ChildSyncState sync_state;
};

struct ChildDeletion {
  ChildId id;
  const LiveChild* live;
};

struct Changes {
  // The children that are missing, outdated or drifted, and not paused. In the
  // order of Plan::children.
  std::vector<ChildWrite> writes;
  // The observed children that the plan does not list, excluding terminating
  // ones.
  std::vector<ChildDeletion> deletions;
  // The children that would be in `deletions` if they were not paused.
  std::vector<ChildId> paused_deletions;
};

// Returns the operations that turn `observed` into the state that `plan`
// describes. The reconciler executes them, and diff prints them. The result
// points into both arguments.
Changes ComputeChanges(const Plan& plan, const ObservedState& observed);

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_CHANGES_H_
