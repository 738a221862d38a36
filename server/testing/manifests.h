#ifndef SERVER_TESTING_MANIFESTS_H_
#define SERVER_TESTING_MANIFESTS_H_

#include <string>

#include "manifest/json/json.h"

namespace mutant {

// Returns a Mutation with a minimal base Deployment of the same name.
// `variants` is a YAML list.
Json MakeMutationManifest(const std::string& name,
                          const std::string& variants = "[]");
// Returns spec.deployment of `manifest`.
Json& GetBaseDeployment(Json& manifest);
// Returns the first container of spec.deployment.
Json& GetBaseContainer(Json& manifest);

}  // namespace mutant

#endif  // SERVER_TESTING_MANIFESTS_H_
