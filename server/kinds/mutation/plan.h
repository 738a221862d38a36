#ifndef SERVER_KINDS_MUTATION_PLAN_H_
#define SERVER_KINDS_MUTATION_PLAN_H_

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/kinds/mutation/spec.h"
#include "server/planner/child.h"
#include "server/planner/kind.h"

namespace mutant::planner::mutation {

// Implements Kind::MakePlan for Mutation and MutantDeployment.
absl::StatusOr<Plan> PlanVariants(const Kind& kind,
                                  const ParentResource& parent, Flavor flavor,
                                  const ObservedState& observed,
                                  absl::Time now);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_PLAN_H_
