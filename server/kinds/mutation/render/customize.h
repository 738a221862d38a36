#ifndef SERVER_KINDS_MUTATION_RENDER_CUSTOMIZE_H_
#define SERVER_KINDS_MUTATION_RENDER_CUSTOMIZE_H_

#include <string>

#include "absl/status/statusor.h"
#include "manifest/json/json.h"
#include "server/kinds/mutation/spec.h"

namespace mutant::planner::mutation {

// Returns the container that a variant's `image` refers to. `deployment` must
// have passed CheckBase.
const Json& GetMainContainer(const Json& deployment);

// Returns `base` with the variant's env, image and instances applied, followed
// by its patch. The result keeps the name and selector of `base`.
//
// INVALID_ARGUMENT: the patch is malformed, its result fails CheckBase, or it
// changes the Deployment's identity. The error names the field.
absl::StatusOr<Json> CustomizeBase(Json base, const Variant& variant);

// CustomizeBase for a base that may not have passed CheckBase.
absl::StatusOr<Json> CheckAndCustomizeBase(const Field& base,
                                           const Variant& variant);

// Returns "<label>@<digest>", which identifies `variant` with the pod template
// that it has on `base`.
std::string FormatSuccessor(const Json& base, const Variant& variant);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_RENDER_CUSTOMIZE_H_
