// Validation and sanitization of the base Deployment. All other fields are
// opaque to mutantd and are validated by the API server.

#ifndef SERVER_KINDS_MUTATION_RENDER_BASE_DEPLOYMENT_H_
#define SERVER_KINDS_MUTATION_RENDER_BASE_DEPLOYMENT_H_

#include <string_view>

#include "absl/status/status.h"
#include "manifest/field.h"
#include "manifest/json/json.h"

namespace mutant::planner::mutation {

// Validates the fields that rendering reads or writes.
absl::Status CheckBase(const Field& base);

// INVALID_ARGUMENT: `base` names a namespace other than `ns`.
absl::Status CheckBaseNamespace(const Field& base, std::string_view ns);

// Removes cluster-specific fields: status, server-set metadata, and the
// ownership labels and annotations of Argo CD, Flux, Helm, kubectl and mutantd.
// `base` must have passed CheckBase.
void SanitizeBase(Json& base);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_RENDER_BASE_DEPLOYMENT_H_
