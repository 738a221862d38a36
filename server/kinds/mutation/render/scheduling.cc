#include "server/kinds/mutation/render/scheduling.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/planner/metadata_keys.h"
#include "server/planner/projection/pod_template.h"

namespace mutant::planner::mutation {
namespace {

struct RuleList {
  const char* pointer;
  enum { kSpread, kAffinity, kAntiAffinity } type;
};

constexpr RuleList kRuleLists[] = {
    {"/topologySpreadConstraints", RuleList::kSpread},
    {"/affinity/podAffinity/requiredDuringSchedulingIgnoredDuringExecution",
     RuleList::kAffinity},
    {"/affinity/podAffinity/preferredDuringSchedulingIgnoredDuringExecution",
     RuleList::kAffinity},
    {"/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution",
     RuleList::kAntiAffinity},
    {"/affinity/podAntiAffinity/"
     "preferredDuringSchedulingIgnoredDuringExecution",
     RuleList::kAntiAffinity}};

// Returns the part of `rule` that has the labelSelector.
Json& GetTerm(Json& rule) {
  return rule.contains("podAffinityTerm") ? rule["podAffinityTerm"] : rule;
}

// False for a term that would match a pod without labels, that names other
// namespaces, or that already distinguishes variants.
bool SelectsBasePods(const Json& term, std::string_view ns,
                     const StringMap& base_labels) {
  const Json& selector = GetValueAt(term, {"labelSelector"});
  const std::vector<std::string> namespaces =
      GetStringListAt(term, {"namespaces"});
  const auto lists_identity_label = [&](const char* field) {
    return std::ranges::any_of(
        GetStringListAt(term, {field}), [](const std::string& key) {
          return key == kVariantLabel || key == kOwnerLabel;
        });
  };
  return MatchesLabelSelector(selector, base_labels) &&
         !MatchesLabelSelector(selector, {}) &&
         (namespaces.empty() || std::ranges::contains(namespaces, ns)) &&
         !lists_identity_label("matchLabelKeys") &&
         !lists_identity_label("mismatchLabelKeys");
}

// Turns `app in (shop, cart)` into `app in (cart)` for a base with app=shop.
// Returns whether `selector` had such an expression.
bool ExcludeBaseValues(Json& selector, const StringMap& base_labels) {
  if (GetListAt(selector, {"matchExpressions"}).empty()) return false;
  for (Json& expression : selector["matchExpressions"]) {
    std::vector<std::string> values = GetStringListAt(expression, {"values"});
    std::erase(values,
               GetValueOrEmpty(base_labels, GetStringAt(expression, {"key"})));
    if (GetStringAt(expression, {"operator"}) != "In" || values.empty())
      continue;
    expression["values"] = values;
    return true;
  }
  return false;
}

}  // namespace

void RetargetSchedulingRules(Json& pod_spec, std::string_view ns,
                             const StringMap& base_labels,
                             const StringMap& shared_labels,
                             const StringMap& variant_labels, bool isolate) {
  for (const RuleList& rule_list : kRuleLists) {
    const Json::json_pointer list_pointer(rule_list.pointer);
    if (!pod_spec.contains(list_pointer) || !pod_spec[list_pointer].is_array())
      continue;
    Json rules_for_other_pods = Json::array();
    for (Json& rule : pod_spec[list_pointer]) {
      if (!SelectsBasePods(GetTerm(rule), ns, base_labels)) continue;
      Json copy = rule;
      const bool lists_other_pods =
          ExcludeBaseValues(GetTerm(copy)["labelSelector"], base_labels);
      Json& selector = GetTerm(rule)["labelSelector"];
      if (rule_list.type == RuleList::kAffinity &&
          (lists_other_pods || MatchesLabelSelector(selector, shared_labels)))
        continue;
      if (rule_list.type == RuleList::kAntiAffinity && lists_other_pods)
        rules_for_other_pods.push_back(std::move(copy));
      if (isolate) selector = Json::object();
      StringMap match_labels = variant_labels;
      match_labels.merge(GetStringMapAt(selector, {"matchLabels"}));
      selector["matchLabels"] = match_labels;
    }
    pod_spec[list_pointer].insert(pod_spec[list_pointer].end(),
                                  rules_for_other_pods.begin(),
                                  rules_for_other_pods.end());
  }
}

}  // namespace mutant::planner::mutation
