// Builders for object fragments that several kinds render.

#ifndef SERVER_PLANNER_OBJECT_BUILDERS_H_
#define SERVER_PLANNER_OBJECT_BUILDERS_H_

#include <string>
#include <string_view>

#include "manifest/json/json.h"

namespace mutant::planner {

// Returns a Pod spec for `container` that meets the restricted Pod Security
// Standard. `user_id` is its runAsUser, runAsGroup and fsGroup.
Json MakeRestrictedPodSpec(Json container, int user_id);

// Returns a ReadWriteOnce PersistentVolumeClaim without apiVersion or kind,
// also usable in a StatefulSet's volumeClaimTemplates.
Json MakeVolumeClaim(std::string_view name, std::string_view size);

// Returns an equality-based selector such as "a=1,b=2".
std::string FormatLabelSelector(const StringMap& labels);

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_OBJECT_BUILDERS_H_
