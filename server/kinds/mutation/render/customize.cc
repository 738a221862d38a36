#include "server/kinds/mutation/render/customize.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "kubernetes/patch/patch.h"
#include "manifest/field.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "server/kinds/mutation/render/base_deployment.h"
#include "server/kinds/mutation/render/env.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/pod_template.h"

namespace mutant::planner::mutation {
namespace {

absl::Status MakeImmutableFieldError(const Field& field) {
  return field.MakeError(
      "a patch cannot change a Deployment's name, namespace, selector or "
      "ownership");
}

// A patch must not add, remove or change the labels and annotations that
// associate pods and Deployments with their variant.
absl::Status CheckIdentityKeys(const Json& before, const Json& after,
                               const Field& patch,
                               const Json& selector_labels) {
  for (const char* field_name : {"labels", "annotations"}) {
    for (const Json* metadata : {&before, &after}) {
      for (const auto& item : GetValueAt(*metadata, {field_name}).items()) {
        const std::string& key = item.key();
        const bool is_identity_key =
            key.starts_with(kMetadataKeyPrefix) ||
            (field_name == std::string_view("labels") &&
             (key == kVariantLabel || selector_labels.contains(key)));
        if (is_identity_key && GetValueAt(before, {field_name, key}) !=
                                   GetValueAt(after, {field_name, key}))
          return MakeImmutableFieldError(patch[field_name][key]);
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckIdentity(const Json& before, const Json& after,
                           const Field& patch) {
  for (const auto& item : GetValueAt(after, {"metadata"}).items()) {
    const std::string& key = item.key();
    if (key != "labels" && key != "annotations" &&
        item.value() != GetValueAt(before, {"metadata", key}))
      return MakeImmutableFieldError(patch["metadata"][key]);
  }
  const Json& selector = GetValueAt(before, {"spec", "selector"});
  if (GetValueAt(after, {"spec", "selector"}) != selector)
    return MakeImmutableFieldError(patch["spec"]["selector"]);
  RETURN_IF_ERROR(CheckIdentityKeys(GetValueAt(before, {"metadata"}),
                                    GetValueAt(after, {"metadata"}),
                                    patch["metadata"], nullptr));
  return CheckIdentityKeys(GetValueAt(before, {"spec", "template", "metadata"}),
                           GetValueAt(after, {"spec", "template", "metadata"}),
                           patch["spec"]["template"]["metadata"],
                           GetValueAt(selector, {"matchLabels"}));
}

void OverridePodEnv(Json& pod_spec, const StringMap& overrides,
                    const std::string& main_image) {
  if (overrides.empty()) return;
  for (Json& container : pod_spec["containers"])
    container["env"] =
        OverrideEnv(container["env"], overrides, NewVariables::kAll);
  if (GetListAt(pod_spec, {"initContainers"}).empty()) return;
  for (Json& container : pod_spec["initContainers"]) {
    Json env = OverrideEnv(GetValueAt(container, {"env"}), overrides,
                           GetStringAt(container, {"image"}) == main_image
                               ? NewVariables::kAll
                               : NewVariables::kOnlyIfReferenced);
    if (!env.empty()) container["env"] = std::move(env);
  }
}

void OrderPodEnv(Json& pod_spec) {
  for (Json* container : ListContainers(pod_spec)) {
    if (GetListAt(*container, {"env"}).size() > 1)
      (*container)["env"] = OrderEnv((*container)["env"]);
  }
}

// If the patch changed the main container's image from `previous_image`, does
// the same in the other containers that ran it, unless the patch sets their
// image.
void PropagatePatchedImage(const std::string& main_name,
                           const std::string& previous_image,
                           const Json& pod_patch, Json& pod_spec) {
  const std::string image = GetStringAt(
      FindElementByField(pod_spec["containers"], "name", main_name), {"image"});
  if (image.empty()) return;
  for (Json* container : ListContainers(pod_spec)) {
    const auto sets_image = [&](const char* list_field) {
      return FindElementByField(GetValueAt(pod_patch, {list_field}), "name",
                                GetStringAt(*container, {"name"}))
          .contains("image");
    };
    if (GetStringAt(*container, {"image"}) == previous_image &&
        std::ranges::none_of(kContainerLists, sets_image))
      (*container)["image"] = image;
  }
}

}  // namespace

const Json& GetMainContainer(const Json& deployment) {
  const Json& pod_template = GetValueAt(deployment, {"spec", "template"});
  return GetListAt(pod_template, {"spec", "containers"})
      .at(FindMainContainerIndex(pod_template));
}

absl::StatusOr<Json> CheckAndCustomizeBase(const Field& base,
                                           const Variant& variant) {
  RETURN_IF_ERROR(CheckBase(base));
  return CustomizeBase(base.json(), variant);
}

absl::StatusOr<Json> CustomizeBase(Json base, const Variant& variant) {
  const Json main_container = GetMainContainer(base);
  const std::string& main_name = GetStringAt(main_container, {"name"});
  Json& pod_spec = base["spec"]["template"]["spec"];
  OverridePodEnv(pod_spec, variant.env, GetStringAt(main_container, {"image"}));
  if (!variant.image.empty()) ReplaceImage(pod_spec, main_name, variant.image);
  if (variant.instances.has_value())
    base["spec"]["replicas"] = *variant.instances;
  if (variant.patch.is_null()) {
    OrderPodEnv(pod_spec);
    return base;
  }

  const Field patch(variant.patch, FieldPath(variant.path, "patch"));
  RETURN_IF_ERROR(
      patch.CheckKnownKeys({"apiVersion", "kind", "metadata", "spec"}));
  ASSIGN_OR_RETURN(Json patched, PatchDeployment(base, patch));
  RETURN_IF_ERROR(CheckBase(Field(patched, patch.path())));
  RETURN_IF_ERROR(CheckIdentity(base, patched, patch));
  Json& patched_pod_spec = patched["spec"]["template"]["spec"];
  PropagatePatchedImage(main_name,
                        GetStringAt(GetMainContainer(base), {"image"}),
                        GetValueAt(variant.patch, {"spec", "template", "spec"}),
                        patched_pod_spec);
  OrderPodEnv(patched_pod_spec);
  return patched;
}

std::string FormatSuccessor(const Json& base, const Variant& variant) {
  const Json deployment = CustomizeBase(base, variant).value_or(Json());
  return absl::StrCat(variant.label, "@",
                      ComputeShortDigest({PrintJson(
                          GetValueAt(deployment, {"spec", "template"}))}));
}

}  // namespace mutant::planner::mutation
