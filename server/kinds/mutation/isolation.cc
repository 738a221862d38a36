#include "server/kinds/mutation/isolation.h"

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/kinds/mutation/render/customize.h"
#include "server/kinds/mutation/render/render.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/object_builders.h"
#include "server/planner/projection/pod_template.h"

namespace mutant::planner::mutation {
namespace {

constexpr char kCandidateIndexKey[] = "selects-pods";

// The projection is a LabelSelector. An object that selects by kVariantLabel or
// kOwnerLabel is meant for variants, and is not indexed.
template <const ApiType& kType>
ProjectedObject<Json> ProjectPodSelector(const Json& json) {
  ProjectedObject<Json> object = {ProjectPatchTarget(json)};
  Json selector = GetValueAt(
      json, {"spec", kType == kNetworkPolicies ? "podSelector" : "selector"});
  if (kType == kServices)
    selector = selector.empty() ? Json() : Json{{"matchLabels", selector}};
  const Json& match_labels = GetValueAt(selector, {"matchLabels"});
  if (match_labels.contains(kVariantLabel) ||
      match_labels.contains(kOwnerLabel) ||
      GetStringAt(json, {"metadata", "annotations",
                         kAllowIsolatedAnnotation}) == "true")
    return object;
  object.index_keys = {kCandidateIndexKey};
  object.projection = std::move(selector);
  return object;
}

template <const ApiType& kType>
constexpr auto kPodSelectorInformer =
    MakeInformerSpec<ProjectPodSelector<kType>>(kType);

// Returns the entries of `labels` that `selector` refers to, as "a=1,b=2".
std::string FormatSelectedLabels(const Json& selector, StringMap labels) {
  std::erase_if(labels, [&](const auto& label) {
    return !GetValueAt(selector, {"matchLabels"}).contains(label.first) &&
           FindElementByField(GetValueAt(selector, {"matchExpressions"}), "key",
                              label.first)
               .is_null();
  });
  return labels.empty() ? "any labels"
                        : "the label " + FormatLabelSelector(labels);
}

// Describes the first conflict for the pods of `deployment`, or returns "".
std::string FindIsolationConflict(const Json& deployment,
                                  const ObservedState& observed) {
  const StringMap base_labels = GetBasePodLabels(deployment, /*isolate=*/false);
  StringMap isolated_labels = GetBasePodLabels(deployment, /*isolate=*/true);
  for (const std::string_view key : {kVariantLabel, kOwnerLabel})
    isolated_labels.emplace(key, "");
  for (const auto* informer_spec :
       {&kPodSelectorInformer<kServices>,
        &kPodSelectorInformer<kPodDisruptionBudgets>,
        &kPodSelectorInformer<kNetworkPolicies>}) {
    const bool must_select = informer_spec->type == kNetworkPolicies;
    for (const auto& object :
         observed.ListObjectsByIndex(*informer_spec, kCandidateIndexKey)) {
      const Json& selector = object->projection;
      if (!MatchesLabelSelector(selector, base_labels) ||
          MatchesLabelSelector(selector, isolated_labels) == must_select)
        continue;
      return absl::StrCat(
          informer_spec->type.kind, " ", object->name, " selects pods with ",
          FormatSelectedLabels(selector, base_labels),
          must_select ? ", which `isolate` removes"
                      : ", which includes isolated pods",
          "; change the labels or that selector, or annotate the ",
          informer_spec->type.kind, " with ", kAllowIsolatedAnnotation,
          ": \"true\"");
    }
  }
  return "";
}

}  // namespace

std::vector<std::string> CheckIsolation(const ObservedState& observed,
                                        VariantSet& variant_set) {
  if (!variant_set.isolate) return {};
  std::set<std::string> warnings;
  const std::string base_conflict =
      FindIsolationConflict(variant_set.base, observed);
  for (Variant& variant : variant_set.variants) {
    if (!variant.validation_error.ok()) continue;
    const bool patches_labels =
        !GetValueAt(variant.patch, {"spec", "template", "metadata"}).is_null();
    const std::string conflict =
        patches_labels
            ? FindIsolationConflict(CustomizeBase(variant_set.base, variant)
                                        .value_or(variant_set.base),
                                    observed)
            : base_conflict;
    if (conflict.empty()) continue;
    if (observed.FindChild(
            {kDeployments, FormatDeploymentName(variant_set.base_name,
                                                variant.label)}) == nullptr) {
      variant.validation_error = absl::FailedPreconditionError(
          "not started, because it would not be isolated: " + conflict);
    } else {
      warnings.insert("running variants are not isolated: " + conflict);
    }
  }
  return {warnings.begin(), warnings.end()};
}

}  // namespace mutant::planner::mutation
