#ifndef SERVER_KINDS_MUTATION_KIND_H_
#define SERVER_KINDS_MUTATION_KIND_H_

#include "server/planner/kind.h"

namespace mutant::planner::mutation {

const Kind& GetMutationKind();
const Kind& GetMutantDeploymentKind();

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_KIND_H_
