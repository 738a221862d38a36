#ifndef SERVER_KINDS_MUTATION_SHARED_CLAIMS_H_
#define SERVER_KINDS_MUTATION_SHARED_CLAIMS_H_

#include <map>
#include <string>
#include <string_view>

#include "server/kinds/mutation/spec.h"
#include "server/planner/observed_state.h"

namespace mutant::planner::mutation {

// Returns, by label, a warning for each variant with pods that mounts the same
// ReadWriteOnce or ReadWriteOncePod claim as another.
std::map<std::string_view, std::string> FindSharedClaims(
    const VariantSet& variant_set, const ObservedState& observed);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_SHARED_CLAIMS_H_
