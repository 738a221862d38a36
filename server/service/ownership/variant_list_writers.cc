#include "server/service/ownership/variant_list_writers.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kubernetes/client/client.h"
#include "server/planner/metadata_keys.h"

namespace mutant::service {
namespace {

// Managers that send a whole manifest without server-side apply. Any other
// manager is assumed to have read the live list, so its removals are
// deliberate.
constexpr std::string_view kKubectlAppliers[] = {
    "kubectl", "kubectl-client-side-apply", "kubectl-create",
    "kubectl-replace"};
constexpr std::string_view kOtherAppliers[] = {
    "argocd-application-controller", "argocd-controller", "helm",
    "helm-controller", "kustomize-controller"};
// These can also rewrite the last-applied-configuration annotation.
constexpr std::string_view kKubectlEditors[] = {
    "kubectl-annotate", "kubectl-edit", "kubectl-patch"};

std::string MakeFieldKey(std::string_view field) {
  return absl::StrCat("f:", field);
}

}  // namespace

bool FieldManager::IsApplier() const {
  return is_server_side_apply ||
         std::ranges::contains(kKubectlAppliers, name) ||
         std::ranges::contains(kOtherAppliers, name);
}

std::string FieldManager::GetApplierName() const {
  return std::ranges::contains(kKubectlAppliers, name) ? "kubectl" : name;
}

VariantListWriters VariantListWriters::FromCustomResource(
    const planner::Kind& kind, const Json& cr) {
  if (kind.traits().variants_field.empty()) return {};
  const std::string list_key = MakeFieldKey(kind.traits().variants_field);
  const std::string& last_applied = GetStringAt(
      cr, {"metadata", "annotations", planner::kLastAppliedAnnotation});
  VariantListWriters writers = {
      .client_side_applier = last_applied.empty() ? "" : "kubectl",
      .last_applied_hash = std::hash<std::string>()(last_applied)};
  std::string_view last_apply_time;
  for (const Json& entry : GetListAt(cr, {"metadata", "managedFields"})) {
    if (entry.contains("subresource")) continue;
    const FieldManager manager = {GetStringAt(entry, {"manager"}),
                                  GetStringAt(entry, {"operation"}) == "Apply"};
    if (GetValueAt(entry, {"fieldsV1", "f:spec"}).contains(list_key))
      writers.owners.push_back(manager);
    if (manager.name == kube::kFieldManager) continue;
    writers.has_other_managers = true;
    if (manager.is_server_side_apply &&
        GetStringAt(entry, {"time"}) >= last_apply_time) {
      last_apply_time = GetStringAt(entry, {"time"});
      writers.server_side_applier = manager.name;
    }
    if (GetValueAt(entry, {"fieldsV1", "f:metadata", "f:annotations"})
            .contains(MakeFieldKey(planner::kLastAppliedAnnotation)) &&
        !std::ranges::contains(kKubectlEditors, manager.name))
      writers.client_side_applier = manager.GetApplierName();
  }
  return writers;
}

FieldManager VariantListWriters::FindLastWriter(bool is_list_empty) const {
  // An update leaves one owner, so any server-side owners applied the same
  // value later.
  if (!owners.empty())
    return std::ranges::min(owners, {}, &FieldManager::is_server_side_apply);
  if (server_side_applier.empty()) return {};
  // Either an applier omitted the field, or mutantd released it.
  return is_list_empty ? FieldManager{server_side_applier, true}
                       : FieldManager{std::string(kube::kFieldManager)};
}

bool VariantListWriters::BlocksServerSideApply() const {
  return !server_side_applier.empty() &&
         std::ranges::contains(owners, kube::kFieldManager,
                               &FieldManager::name);
}

void ReleaseVariantList(const planner::Kind& kind, Json& cr) {
  for (Json& entry : cr["metadata"]["managedFields"]) {
    if (GetStringAt(entry, {"manager"}) != kube::kFieldManager ||
        entry.contains("subresource") || !entry["fieldsV1"].contains("f:spec"))
      continue;
    Json spec_fields = entry["fieldsV1"]["f:spec"];
    spec_fields.erase(MakeFieldKey(kind.traits().variants_field));
    SetOrErase(entry["fieldsV1"], "f:spec", std::move(spec_fields));
  }
}

}  // namespace mutant::service
