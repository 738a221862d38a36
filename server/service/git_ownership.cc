#include "server/service/git_ownership.h"

#include <initializer_list>
#include <string_view>

#include "server/planner/metadata_keys.h"

namespace mutant::service {

std::string_view FindGitOpsMarker(const Json& body,
                                  std::string_view tracking_label) {
  constexpr std::string_view kArgoAnnotation = "argocd.argoproj.io/tracking-id";
  if (GetValueAt(body, {"annotations"}).contains(kArgoAnnotation))
    return kArgoAnnotation;
  for (const std::string_view label : std::initializer_list<std::string_view>{
           tracking_label, "argocd.argoproj.io/instance",
           "kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"}) {
    if (GetValueAt(body, {"labels"}).contains(label)) return label;
  }
  return "";
}

bool HasRuntimeVariants(const Json& body) {
  return GetStringAt(body, {"annotations",
                            planner::kRuntimeVariantsAnnotation}) == "true";
}

bool AreEqualIgnoringVariants(const planner::Kind& kind, Json a, Json b) {
  SetOrErase(a["spec"], kind.traits().variants_field, nullptr);
  SetOrErase(b["spec"], kind.traits().variants_field, nullptr);
  return a == b;
}

}  // namespace mutant::service
