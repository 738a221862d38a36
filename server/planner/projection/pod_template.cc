#include "server/planner/projection/pod_template.h"

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <string>
#include <vector>

namespace mutant::planner {

size_t FindMainContainerIndex(const Json& pod_template) {
  const std::string& name = GetStringAt(
      pod_template, {"metadata", "annotations", kDefaultContainerAnnotation});
  for (const auto [index, container] :
       std::views::enumerate(GetListAt(pod_template, {"spec", "containers"}))) {
    if (!name.empty() && GetStringAt(container, {"name"}) == name) return index;
  }
  return 0;
}

std::vector<Json*> ListContainers(Json& pod_spec) {
  std::vector<Json*> containers;
  for (const char* list_field : kContainerLists) {
    if (GetListAt(pod_spec, {list_field}).empty()) continue;
    for (Json& container : pod_spec[list_field]) {
      if (container.is_object()) containers.push_back(&container);
    }
  }
  return containers;
}

void ReplaceImage(Json& pod_spec, const std::string& name,
                  const std::string& image) {
  const std::vector<Json*> containers = ListContainers(pod_spec);
  const auto named = std::ranges::find(
      containers, name,
      [](const Json* container) { return GetStringAt(*container, {"name"}); });
  if (named == containers.end()) return;
  const std::string previous_image = GetStringAt(**named, {"image"});
  for (Json* container : containers) {
    if (container == *named ||
        (!previous_image.empty() &&
         GetStringAt(*container, {"image"}) == previous_image))
      (*container)["image"] = image;
  }
}

bool MatchesLabelSelector(const Json& selector, const StringMap& labels) {
  const auto matches_expression = [&](const Json& expression) {
    const std::string& comparison = GetStringAt(expression, {"operator"});
    const auto label = labels.find(GetStringAt(expression, {"key"}));
    const bool is_match =
        label != labels.end() &&
        (!comparison.ends_with("In") ||
         std::ranges::contains(GetStringListAt(expression, {"values"}),
                               label->second));
    return is_match == (comparison == "In" || comparison == "Exists");
  };
  return selector.is_object() &&
         std::ranges::includes(labels,
                               GetStringMapAt(selector, {"matchLabels"})) &&
         std::ranges::all_of(GetListAt(selector, {"matchExpressions"}),
                             matches_expression);
}

}  // namespace mutant::planner
