#include "server/kinds/mutation/shared_claims.h"

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/kinds/mutation/render/customize.h"

namespace mutant::planner::mutation {
namespace {

ProjectedObject<std::vector<std::string>> ProjectAccessModes(const Json& json) {
  return {ProjectPatchTarget(json),
          GetStringListAt(json, {"spec", "accessModes"})};
}

constexpr auto kAccessModeInformer =
    MakeInformerSpec<ProjectAccessModes>(kPersistentVolumeClaims);

std::set<std::string> ListClaimNames(const Json& deployment) {
  std::set<std::string> names;
  for (const Json& volume :
       GetListAt(deployment, {"spec", "template", "spec", "volumes"}))
    names.insert(GetStringAt(volume, {"persistentVolumeClaim", "claimName"}));
  names.erase("");
  return names;
}

}  // namespace

std::map<std::string_view, std::string> FindSharedClaims(
    const VariantSet& variant_set, const ObservedState& observed) {
  std::map<std::string, std::vector<std::string_view>> labels_by_claim;
  const std::set<std::string> base_claims = ListClaimNames(variant_set.base);
  for (const Variant& variant : variant_set.variants) {
    if (variant.instances == 0) continue;
    const bool patches_volumes =
        GetValueAt(variant.patch, {"spec", "template", "spec"})
            .contains("volumes");
    for (const std::string& claim :
         patches_volumes
             ? ListClaimNames(
                   CustomizeBase(variant_set.base, variant).value_or(Json()))
             : base_claims)
      labels_by_claim[claim].push_back(variant.label);
  }
  std::map<std::string_view, std::string> warnings;
  for (const auto& [name, labels] : labels_by_claim) {
    const auto claim = labels.size() > 1
                           ? observed.GetObject(kAccessModeInformer, name)
                           : nullptr;
    if (claim == nullptr || claim->projection.size() != 1 ||
        !claim->projection.front().starts_with("ReadWriteOnce"))
      continue;
    const std::string& access_mode = claim->projection.front();
    for (const std::string_view label : labels)
      warnings[label] = absl::StrCat(
          labels.size(), " variants mount the ", access_mode,
          " PersistentVolumeClaim ", name, ", which only one ",
          access_mode.ends_with("Pod") ? "pod" : "node",
          " can use at a time; give each its own claim with a patch");
  }
  return warnings;
}

}  // namespace mutant::planner::mutation
