#include "server/planner/projection/child_projection.h"

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "manifest/json/json.h"
#include "server/planner/metadata_keys.h"

namespace mutant::planner {
namespace {

// Keys in the stored annotation.
constexpr char kPodTemplateDigestKey[] = "pods";
constexpr char kIgnoredDeadlineTimeKey[] = "excused";
constexpr char kServiceDigestKey[] = "routing";

// Removes the fields of `object` that are empty or equal to those of
// `defaults`.
void RemoveDefaults(Json& object, const Json& defaults) {
  if (!object.is_object()) return;
  std::erase_if(object.get_ref<Json::object_t&>(), [&](const auto& field) {
    const Json& value = field.second;
    return value.empty() || value == Json("") || value == 0 ||
           value == GetValueAt(defaults, {field.first});
  });
}

std::vector<std::string> FindReloaderVariables(const Json& pod_spec) {
  std::vector<std::string> variables;
  for (const Json& container : GetListAt(pod_spec, {"containers"})) {
    for (const Json& entry : GetListAt(container, {"env"})) {
      if (const std::string& name = GetStringAt(entry, {"name"});
          name.starts_with("STAKATER_"))
        variables.push_back(
            absl::StrCat(name, "=", GetStringAt(entry, {"value"})));
    }
  }
  return variables;
}

}  // namespace

AppliedState AppliedState::FromObject(const Object& object) {
  const Json json =
      ParseJsonOrNull(GetValueOrEmpty(object.annotations, kAppliedAnnotation));
  return {
      .digest = GetStringAt(json, {"digest"}),
      .generation = GetIntAt(json, {"generation"}),
      .labels = GetStringMapAt(json, {"labels"}),
      .annotation_keys = GetStringListAt(json, {"annotations"}),
      .pod_label_keys = GetStringListAt(json, {"podLabels"}),
      .pod_annotation_keys = GetStringListAt(json, {"podAnnotations"}),
      .service_digest = GetStringAt(json, {kServiceDigestKey}),
      .may_scale_to_zero = GetBoolAt(json, {"mayScaleToZero"}),
      .pod_template_digest = GetStringAt(json, {kPodTemplateDigestKey}),
      .ignored_deadline_time = GetStringAt(json, {kIgnoredDeadlineTimeKey})};
}

std::string AppliedState::Serialize() const {
  Json json = {{"digest", digest}, {"generation", generation}};
  SetOrErase(json, "labels", labels);
  SetOrErase(json, "annotations", annotation_keys);
  SetOrErase(json, "podLabels", pod_label_keys);
  SetOrErase(json, "podAnnotations", pod_annotation_keys);
  if (may_scale_to_zero) json["mayScaleToZero"] = true;
  for (const auto& [key, value] :
       {std::pair<const char*, const std::string*>{kServiceDigestKey,
                                                   &service_digest},
        {kPodTemplateDigestKey, &pod_template_digest},
        {kIgnoredDeadlineTimeKey, &ignored_deadline_time}}) {
    if (!value->empty()) json[key] = *value;
  }
  return PrintJson(json);
}

LiveChild ProjectChild(const ApiType& type, const Json& json) {
  Object object = ParseObjectMetadata(json);
  object.index_keys = {object.controller.uid};
  const AppliedState applied_state = AppliedState::FromObject(object);
  const Json& spec = GetValueAt(json, {"spec"});

  ChildProjection projection;
  projection.digest = applied_state.digest;
  projection.rollout = ParseWorkloadRollout(type, json);
  IgnoreStaleDeadline(projection.rollout, applied_state.ignored_deadline_time);
  if (type == kControllerRevisions)
    projection.revision_record = GetStringAt(json, {"data", "record"});
  projection.drifted =
      (type == kServices
           ? applied_state.service_digest != ComputeServiceDigest(json)
           : applied_state.generation != object.generation) ||
      !std::ranges::includes(object.labels, applied_state.labels);
  projection.spec_hash = std::hash<Json>()(spec);
  if (spec.contains("template")) {
    projection.selector = PrintJson(GetValueAt(spec, {"selector"}));
    projection.replicas = GetIntAt(spec, {"replicas"});
    projection.pod_template_hash =
        std::hash<Json>()(GetValueAt(spec, {"template"}));
    projection.reloader_variables =
        FindReloaderVariables(GetValueAt(spec, {"template", "spec"}));
    projection.added_pod_labels =
        GetStringMapAt(spec, {"template", "metadata", "labels"});
    for (const std::string& key : applied_state.pod_label_keys)
      projection.added_pod_labels.erase(key);
    projection.pod_annotations =
        GetStringMapAt(spec, {"template", "metadata", "annotations"});
  }
  if (type == kServices && HasNodePorts(json))
    projection.allocated_ports = PrintJson(GetValueAt(spec, {"ports"}));
  if (type == kSecrets) {
    // `kubectl apply` copies a Secret's data into this annotation.
    object.annotations.erase(std::string(kLastAppliedAnnotation));
    std::string token;
    absl::Base64Unescape(GetStringAt(json, {"data", "token"}), &token);
    absl::StripAsciiWhitespace(&token);
    if (!token.empty()) projection.token_digest = ComputeTokenDigest(token);
  }
  return {std::move(object), std::move(projection)};
}

std::string_view GetChildLabelKey(const ApiType& type) {
  if (type == kSecrets) return kTokenLabel;
  return type == kPods ? kVerifierLabel : kOwnerLabel;
}

bool HasNodePorts(const Json& service) {
  const std::string& type = GetStringAt(service, {"spec", "type"});
  return type == "NodePort" || type == "LoadBalancer";
}

std::string ComputeServiceDigest(const Json& service) {
  static const absl::NoDestructor<Json> kDefaults(
      Json{{"type", "ClusterIP"},
           {"sessionAffinity", "None"},
           {"internalTrafficPolicy", "Cluster"},
           {"ipFamilyPolicy", "SingleStack"},
           {"publishNotReadyAddresses", false}});
  Json spec = GetValueAt(service, {"spec"});
  for (const char* field : {"clusterIP", "clusterIPs", "ipFamilies"})
    SetOrErase(spec, field, nullptr);
  RemoveDefaults(spec, *kDefaults);
  if (!GetListAt(spec, {"ports"}).empty()) {
    for (Json& port : spec["ports"])
      RemoveDefaults(port, {{"protocol", "TCP"},
                            {"targetPort", GetValueAt(port, {"port"})}});
  }
  return ComputeShortDigest({PrintJson(spec)});
}

Object ProjectAutoscaler(const Json& json) {
  Object object = ParseObjectMetadata(json);
  object.annotations.clear();
  object.labels.clear();
  const Json& target = GetValueAt(json, {"spec", "scaleTargetRef"});
  object.index_keys = {MakeAutoscalerIndexKey(GetStringAt(target, {"kind"}),
                                              GetStringAt(target, {"name"}))};
  return object;
}

std::string MakeAutoscalerIndexKey(std::string_view kind,
                                   std::string_view name) {
  return absl::StrCat(kind, "/", name);
}

std::string ComputeTokenDigest(std::string_view token) {
  return ComputeDigest({token});
}

bool IsPaused(const StringMap& annotations) {
  return GetValueOrEmpty(annotations, kPausedAnnotation) == "true";
}

bool IsVariant(const Object& deployment) {
  return deployment.controller.kind == "Mutation" ||
         deployment.controller.kind == "MutantDeployment";
}

}  // namespace mutant::planner
