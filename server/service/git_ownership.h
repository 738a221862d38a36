// Detects resources that Argo CD or Flux manages. The API rejects writes to
// them, because the next GitOps sync would revert the change.

#ifndef SERVER_SERVICE_GIT_OWNERSHIP_H_
#define SERVER_SERVICE_GIT_OWNERSHIP_H_

#include <string_view>

#include "manifest/json/json.h"
#include "server/planner/kind.h"

namespace mutant::service {

// Returns the label or annotation key that marks `body` as git-managed, or "".
// `tracking_label` is ServiceContext::git_tracking_label.
std::string_view FindGitOpsMarker(const Json& body,
                                  std::string_view tracking_label);

// Whether the runtime-variants annotation delegates the variants to the API.
bool HasRuntimeVariants(const Json& body);

// Whether the API rejects variant edits to `body`, once its custom resource
// exists.
inline bool AreVariantsManagedByGit(const Json& body,
                                    std::string_view tracking_label) {
  return !FindGitOpsMarker(body, tracking_label).empty() &&
         !HasRuntimeVariants(body);
}

// Whether the bodies `a` and `b` are equal apart from the variants field.
bool AreEqualIgnoringVariants(const planner::Kind& kind, Json a, Json b);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_GIT_OWNERSHIP_H_
