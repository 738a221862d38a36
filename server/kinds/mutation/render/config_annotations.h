// Pod annotations that restart a variant when its ConfigMaps or Secrets change.

#ifndef SERVER_KINDS_MUTATION_RENDER_CONFIG_ANNOTATIONS_H_
#define SERVER_KINDS_MUTATION_RENDER_CONFIG_ANNOTATIONS_H_

#include <optional>
#include <string>
#include <vector>

#include "manifest/json/json.h"
#include "server/kinds/mutation/spec.h"
#include "server/planner/plan.h"
#include "server/planner/projection/child_projection.h"
#include "server/planner/projection/config_reference.h"

namespace mutant::planner::mutation {

struct PodConfig {
  // Added to the pod template, so a change restarts the pods.
  StringMap annotations = {};
  // A salted digest of only the data that the pods read. It is stored in the
  // Fingerprint.
  std::string data_digest = {};
};

// Returns the config that a Deployment was last written with. `deployment` may
// be null.
PodConfig GetLiveConfig(const LiveChild* deployment);

// Returns a config whose annotations differ from those of `live` if the data in
// `references` has changed, unless required data is missing, in which case new
// pods could not start. Key rings are always tracked; other ConfigMaps and
// Secrets only if `salt` is set. `live` may be null.
PodConfig ComputePodConfig(const std::vector<ConfigReference>& references,
                           const std::optional<std::string>& salt,
                           const LiveChild* live,
                           const ObservedState& observed);

// Returns a Secret with a random token. The token's digest salts
// kConfigAnnotation, so that read access to a Deployment does not allow a
// brute-force attack on a Secret's content.
Child MakeSaltSecret(const ParentResource& parent, Flavor flavor);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_RENDER_CONFIG_ANNOTATIONS_H_
