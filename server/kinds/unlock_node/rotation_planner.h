#ifndef SERVER_KINDS_UNLOCK_NODE_ROTATION_PLANNER_H_
#define SERVER_KINDS_UNLOCK_NODE_ROTATION_PLANNER_H_

#include "absl/time/time.h"
#include "server/kinds/unlock_node/spec.h"
#include "server/planner/plan.h"

namespace mutant::planner::unlock_node {

// Plans the next step of the rotations of the transit key and of both
// credentials.
Plan PlanRotations(const ParentResource& parent, Spec spec,
                   const ObservedState& observed, absl::Time now);

}  // namespace mutant::planner::unlock_node

#endif  // SERVER_KINDS_UNLOCK_NODE_ROTATION_PLANNER_H_
