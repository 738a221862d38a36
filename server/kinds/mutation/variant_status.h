#ifndef SERVER_KINDS_MUTATION_VARIANT_STATUS_H_
#define SERVER_KINDS_MUTATION_VARIANT_STATUS_H_

#include <vector>

#include "server/kinds/mutation/spec.h"
#include "server/planner/plan.h"

namespace mutant::planner::mutation {

// The live Deployment and the health of one variant.
struct VariantResult {
  const Variant* variant;
  ChildId id;
  const LiveChild* live;
  HealthStatus health_status;
  StringMap pod_selector = {};
};

// Sets the status fields `variants`, `summary` and `removing`, and makes the
// health of the worst variant that of `plan`.
void SummarizeVariants(const std::vector<VariantResult>& results,
                       const ObservedState& observed, Plan& plan);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_VARIANT_STATUS_H_
