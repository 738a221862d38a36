#ifndef SERVER_KINDS_KCD_ROLLOUT_STATE_MACHINE_H_
#define SERVER_KINDS_KCD_ROLLOUT_STATE_MACHINE_H_

#include <vector>

#include "absl/time/time.h"
#include "server/kinds/kcd/rollout_status.h"
#include "server/kinds/kcd/workload.h"

namespace mutant::planner::kcd {

// Either plans the writes of the current step of `rollout_status.attempt`,
// which must be set, or transitions to the next step. It never does both: a
// step runs only after the custom resource's status has recorded it.
void AdvanceRollout(const ParentResource& parent, const Spec& spec,
                    const std::vector<Workload>& workloads,
                    const ObservedState& observed, absl::Time now,
                    RolloutStatus& rollout_status, Plan& plan);

}  // namespace mutant::planner::kcd

#endif  // SERVER_KINDS_KCD_ROLLOUT_STATE_MACHINE_H_
