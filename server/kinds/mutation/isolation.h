#ifndef SERVER_KINDS_MUTATION_ISOLATION_H_
#define SERVER_KINDS_MUTATION_ISOLATION_H_

#include <string>
#include <vector>

#include "server/kinds/mutation/spec.h"
#include "server/planner/observed_state.h"

namespace mutant::planner::mutation {

// Finds the objects that defeat `isolate`: a Service or PodDisruptionBudget
// that selects both the base's pods and an isolated variant's, and a
// NetworkPolicy that selects only the base's. Sets the `validation_error` of
// each such variant that has no Deployment yet. Returns warnings for those that
// have one.
std::vector<std::string> CheckIsolation(const ObservedState& observed,
                                        VariantSet& variant_set);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_ISOLATION_H_
