// Functions on the pod template of any workload.

#ifndef SERVER_PLANNER_PROJECTION_POD_TEMPLATE_H_
#define SERVER_PLANNER_PROJECTION_POD_TEMPLATE_H_

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "manifest/json/json.h"

namespace mutant::planner {

inline constexpr std::array kContainerLists = {"containers", "initContainers"};

inline constexpr std::string_view kDefaultContainerAnnotation =
    "kubectl.kubernetes.io/default-container";
inline constexpr std::string_view kRestartedAtAnnotation =
    "kubectl.kubernetes.io/restartedAt";

// Returns the index in spec.containers of the container that
// kDefaultContainerAnnotation names, or else 0.
size_t FindMainContainerIndex(const Json& pod_template);

// Returns the elements of each of kContainerLists that are objects.
std::vector<Json*> ListContainers(Json& pod_spec);

// Sets `image` on the container called `name`, and on every other container and
// init container that has the same image.
void ReplaceImage(Json& pod_spec, const std::string& name,
                  const std::string& image);

// Evaluates a LabelSelector. A null selector matches nothing, and an empty one
// everything.
bool MatchesLabelSelector(const Json& selector, const StringMap& labels);

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_PROJECTION_POD_TEMPLATE_H_
