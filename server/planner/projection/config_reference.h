#ifndef SERVER_PLANNER_PROJECTION_CONFIG_REFERENCE_H_
#define SERVER_PLANNER_PROJECTION_CONFIG_REFERENCE_H_

#include <string>
#include <vector>

#include "manifest/json/json.h"

namespace mutant::planner {

// A pod's reference to a ConfigMap or a Secret.
struct ConfigReference {
  bool is_secret;
  std::string name;
  // The environment variable whose value it supplies. Empty for envFrom and
  // volumes.
  std::string env_name;
  // The keys that the pod reads. Empty if it reads all.
  std::vector<std::string> keys;
  // Whether the pod can start without the object or `keys`.
  bool is_optional;
};

// Returns the references in env, envFrom and volumes, including projected
// volumes. The result may contain duplicates.
std::vector<ConfigReference> FindConfigReferences(const Json& pod_spec);

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_PROJECTION_CONFIG_REFERENCE_H_
