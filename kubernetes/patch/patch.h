#ifndef KUBERNETES_PATCH_PATCH_H_
#define KUBERNETES_PATCH_PATCH_H_

#include "absl/status/statusor.h"
#include "manifest/field.h"
#include "manifest/json/json.h"

namespace mutant {

// Applies a strategic merge patch to `deployment`, with the same result as
// `kubectl patch`, except that ports merge by number and protocol. Supports the
// directives `$patch: delete`, `$patch: replace` and `$retainKeys`.
// INVALID_ARGUMENT names the invalid field of `patch`.
absl::StatusOr<Json> PatchDeployment(Json deployment, const Field& patch);

}  // namespace mutant

#endif  // KUBERNETES_PATCH_PATCH_H_
