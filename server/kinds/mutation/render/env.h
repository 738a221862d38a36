#ifndef SERVER_KINDS_MUTATION_RENDER_ENV_H_
#define SERVER_KINDS_MUTATION_RENDER_ENV_H_

#include "manifest/json/json.h"

namespace mutant::planner::mutation {

// Returns a container's `env` list, reordered so that each variable precedes
// those that reference it, because Kubernetes expands $(NAME) only from earlier
// entries.
Json OrderEnv(const Json& env);

enum class NewVariables { kAll, kOnlyIfReferenced };

// Returns `env` with `overrides` applied, ordered as by OrderEnv. An override
// replaces its entry in place, and new variables are appended in name order.
Json OverrideEnv(const Json& env, const StringMap& overrides,
                 NewVariables new_variables);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_RENDER_ENV_H_
