#include "server/kinds/mutation/render/base_deployment.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field.h"
#include "manifest/json/json.h"
#include "manifest/names.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/pod_template.h"

namespace mutant::planner::mutation {
namespace {

absl::Status CheckAbsentOrEqual(const Field& field, std::string_view expected) {
  if (!field.present() || GetStringAt(field.json(), {}) == expected)
    return absl::OkStatus();
  return field.MakeError(absl::StrCat("must be ", expected));
}

absl::Status CheckMetadata(const Field& metadata) {
  RETURN_IF_ERROR(metadata.CheckOptionalObject());
  RETURN_IF_ERROR(metadata["labels"].GetStringMap().status());
  return metadata["annotations"].GetStringMap().status();
}

absl::Status CheckContainers(const Field& list) {
  ASSIGN_OR_RETURN(const std::vector<Field> containers, list.GetList());

  for (const Field& container : containers) {
    RETURN_IF_ERROR(container.CheckObject());
    RETURN_IF_ERROR(container["env"].GetList().status());
  }
  return absl::OkStatus();
}

// Each of `prefixes` is matched against "<key>=<value>".
void RemoveKeysByPrefix(Json& metadata, std::string_view field_name,
                        std::initializer_list<std::string_view> prefixes) {
  StringMap entries = GetStringMapAt(metadata, {field_name});
  std::erase_if(entries, [&](const auto& entry) {
    const std::string key_value = absl::StrCat(entry.first, "=", entry.second);
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) {
      return key_value.starts_with(prefix);
    });
  });
  SetOrErase(metadata, field_name, entries);
}

}  // namespace

absl::Status CheckBase(const Field& base) {
  RETURN_IF_ERROR(base.CheckObject());
  RETURN_IF_ERROR(CheckAbsentOrEqual(base["apiVersion"], "apps/v1"));
  RETURN_IF_ERROR(CheckAbsentOrEqual(base["kind"], "Deployment"));
  RETURN_IF_ERROR(CheckMetadata(base["metadata"]));
  const Field name = base["metadata"]["name"];
  ASSIGN_OR_RETURN(const std::string name_value, name.GetString());
  RETURN_IF_ERROR(CheckDnsSubdomain(name.path(), name_value));

  const Field spec = base["spec"];
  RETURN_IF_ERROR(spec.CheckObject());
  RETURN_IF_ERROR(spec["selector"].CheckOptionalObject());
  RETURN_IF_ERROR(spec["selector"]["matchLabels"].GetStringMap().status());
  RETURN_IF_ERROR(spec["template"].CheckObject());
  RETURN_IF_ERROR(CheckMetadata(spec["template"]["metadata"]));
  const Field pod_spec = spec["template"]["spec"];
  for (const char* list_field : kContainerLists)
    RETURN_IF_ERROR(CheckContainers(pod_spec[list_field]));
  if (pod_spec["containers"].json().empty())
    return pod_spec["containers"].MakeError("must have at least one container");
  return absl::OkStatus();
}

absl::Status CheckBaseNamespace(const Field& base, std::string_view ns) {
  const Field field = base["metadata"]["namespace"];
  const std::string& base_namespace = GetStringAt(field.json(), {});
  if (base_namespace.empty() || base_namespace == ns) return absl::OkStatus();
  return field.MakeError(absl::StrCat(
      "is ", QuoteString(base_namespace),
      ", but variants run in the namespace of their resource, which is ",
      QuoteString(ns),
      "; set metadata.namespace of the resource, or remove this field"));
}

void SanitizeBase(Json& base) {
  base.erase("status");
  Json& metadata = base["metadata"];
  for (const char* key :
       {"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp",
        "finalizers", "generateName", "generation", "managedFields",
        "namespace", "ownerReferences", "resourceVersion", "selfLink", "uid"}) {
    metadata.erase(key);
  }
  RemoveKeysByPrefix(
      metadata, "annotations",
      {"argocd.argoproj.io/installation-id=", "argocd.argoproj.io/tracking-id=",
       "deployment.kubernetes.io/", "meta.helm.sh/", kLastAppliedAnnotation,
       kMetadataKeyPrefix});
  RemoveKeysByPrefix(
      metadata, "labels",
      {"app.kubernetes.io/instance=", "app.kubernetes.io/managed-by=Helm",
       "applyset.kubernetes.io/", "argocd.argoproj.io/instance=",
       "helm.toolkit.fluxcd.io/", "kustomize.toolkit.fluxcd.io/"});
  if (Json& pod_template = base["spec"]["template"];
      GetValueAt(pod_template, {"metadata"}).is_object()) {
    pod_template["metadata"].erase("creationTimestamp");
    RemoveKeysByPrefix(pod_template["metadata"], "annotations",
                       {kMetadataKeyPrefix});
  }
}

}  // namespace mutant::planner::mutation
