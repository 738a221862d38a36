// Evaluates the pods of a new base during a bake.

#ifndef SERVER_KINDS_MUTATION_ROLLOUT_BAKE_H_
#define SERVER_KINDS_MUTATION_ROLLOUT_BAKE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "server/kinds/mutation/rollout/rollout_records.h"
#include "server/planner/observed_state.h"

namespace mutant::planner::mutation {

// Returns why `deployment`, which runs a new base, shows that base to be
// faulty, or "". `bake` is the bake in progress, or null.
std::string FindRegression(const LiveChild& deployment, const BakeRecord* bake,
                           const ObservedState& observed, absl::Time now);

// Returns a bake that starts at `now`, or nullopt until the pod list shows
// every pod of `health_gates` as ready.
std::optional<BakeRecord> StartBake(
    BakeRecord::Stage stage, const std::vector<const LiveChild*>& health_gates,
    const ObservedState& observed, absl::Time now);

// Whether a pod list taken at or after `end_time` shows every pod of
// `health_gates` as ready. The wall clock alone cannot show what happened while
// mutantd was not running.
bool HasBakePassed(absl::Time end_time,
                   const std::vector<const LiveChild*>& health_gates,
                   const ObservedState& observed);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_ROLLOUT_BAKE_H_
