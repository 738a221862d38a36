#include "server/kinds/mutation/render/render.h"

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "manifest/json/json.h"
#include "server/kinds/mutation/render/customize.h"
#include "server/kinds/mutation/render/scheduling.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"
#include "server/planner/projection/pod_template.h"

namespace mutant::planner::mutation {
namespace {

// Part of every variant digest. Increment it whenever the same inputs render a
// different object; otherwise existing Deployments are not updated.
constexpr std::string_view kRenderingVersion = "2";

// Returns `selector` without empty fields, as the API server returns it.
Json CanonicalizeSelector(const Json& selector) {
  Json canonical = Json::object();
  SetOrErase(canonical, "matchLabels", GetValueAt(selector, {"matchLabels"}));
  for (Json expression : GetListAt(selector, {"matchExpressions"})) {
    SetOrErase(expression, "values", GetValueAt(expression, {"values"}));
    canonical["matchExpressions"].push_back(std::move(expression));
  }
  return canonical;
}

const Json& GetPodSpec(const Json& deployment) {
  return GetValueAt(deployment, {"spec", "template", "spec"});
}

}  // namespace

Fingerprint Fingerprint::FromDeployment(const LiveChild* deployment) {
  if (deployment == nullptr) return {};
  const std::vector<std::string> parts =
      absl::StrSplit(deployment->projection.digest, '.');
  if (parts.size() != 4) return {};
  Fingerprint fingerprint = {parts[0], parts[1], ""};
  std::tie(fingerprint.config_digest, fingerprint.config_data_digest) =
      std::pair<std::string, std::string>(absl::StrSplit(parts[2], '*'));
  for (const RolloutRole role : {kStaged, kHealthGate}) {
    if (parts[3].starts_with(role)) fingerprint.role = role;
  }
  return fingerprint;
}

std::string Fingerprint::Serialize() const {
  return absl::StrCat(base_digest, ".", variant_digest, ".", config_digest,
                      config_data_digest.empty() ? "" : "*", config_data_digest,
                      ".", std::string(1, role));
}

struct Renderer::Inputs {
  // The labels that a Deployment's selector adds to the base's.
  enum SelectorForm {
    kOwnerName,
    kQualifiedOwnerName,
    // None. The legacy operator used the base's selector unmodified. Its
    // Deployments keep that selector and their pod labels, so that adopting
    // them restarts no pods.
    kLegacy,
  };

  std::string ns;
  PodOwner pod_owner;
  bool isolate;
  Json base;
  Json selector = {};
  std::string serialized_selector = {};
  std::string digest = {};
  std::vector<ConfigReference> config_references = {};

  // A selector is immutable, so an existing Deployment keeps its form.
  SelectorForm GetSelectorForm(const LiveChild* live) const {
    if (live == nullptr || live->terminating)
      return pod_owner.has_namesake ? kQualifiedOwnerName : kOwnerName;
    if (!isolate && live->projection.selector == serialized_selector)
      return kLegacy;
    return live->projection.selector.contains(
               absl::StrCat(kOwnerLabel, R"(":")", pod_owner.qualified_name))
               ? kQualifiedOwnerName
               : kOwnerName;
  }

  StringMap MakeIdentityLabels(const Variant& variant,
                               SelectorForm form) const {
    StringMap labels = {{std::string(kVariantLabel), variant.label}};
    if (form != kLegacy)
      labels.emplace(kOwnerLabel, form == kOwnerName
                                      ? pod_owner.name
                                      : pod_owner.qualified_name);
    return labels;
  }

  Json MakeSelector(const Variant& variant, SelectorForm form) const {
    Json result = isolate ? Json::object() : selector;
    result["matchLabels"].update(MakeIdentityLabels(variant, form));
    return result;
  }

  Json Render(const Variant& variant, const StringMap& config_annotations,
              SelectorForm form) const {
    Json deployment = CustomizeBase(base, variant).value();
    deployment["apiVersion"] = kDeployments.api_version;
    deployment["kind"] = kDeployments.kind;
    Json& metadata = deployment["metadata"];
    metadata["name"] = FormatDeploymentName(
        GetStringAt(base, {"metadata", "name"}), variant.label);
    metadata["namespace"] = ns;
    metadata["labels"].update(MakeIdentityLabels(variant, kOwnerName));

    const StringMap identity_labels = MakeIdentityLabels(variant, form);
    Json& pod_template = deployment["spec"]["template"];
    RetargetSchedulingRules(pod_template["spec"], ns,
                            GetBasePodLabels(deployment, /*isolate=*/false),
                            GetBasePodLabels(deployment, /*isolate=*/true),
                            identity_labels, isolate);
    Json& pod_metadata = pod_template["metadata"];
    pod_metadata["labels"] = GetBasePodLabels(deployment, isolate);
    pod_metadata["labels"].update(identity_labels);
    if (form != kLegacy)
      deployment["spec"]["selector"] = MakeSelector(variant, form);
    for (const auto& [key, value] : config_annotations)
      pod_metadata["annotations"][key] = value;
    if (variant.restarted_at.has_value())
      pod_metadata["annotations"][kRestartedAtAnnotation] =
          FormatTimestamp(*variant.restarted_at);
    return deployment;
  }
};

Renderer::Renderer(const ParentResource& parent, const PodOwner& pod_owner,
                   Json base, bool isolate) {
  Inputs inputs = {parent.ns, pod_owner, isolate, std::move(base)};
  inputs.selector =
      CanonicalizeSelector(GetValueAt(inputs.base, {"spec", "selector"}));
  inputs.serialized_selector = PrintJson(inputs.selector);
  inputs.digest =
      ComputeShortDigest({parent.ns, parent.name, PrintJson(inputs.base),
                          isolate ? "isolate" : ""});
  inputs.config_references =
      planner::FindConfigReferences(GetPodSpec(inputs.base));
  inputs_ = std::make_shared<const Inputs>(std::move(inputs));
}

const Json& Renderer::base() const { return inputs_->base; }

bool Renderer::isolate() const { return inputs_->isolate; }

const std::string& Renderer::base_digest() const { return inputs_->digest; }

std::string Renderer::ComputeVariantDigest(const Variant& variant,
                                           const LiveChild* live) const {
  return absl::StrCat(
      ComputeShortDigest(
          {kRenderingVersion, variant.label, PrintJson(variant.env),
           variant.image,
           variant.patch.is_null() ? "" : PrintJson(variant.patch),
           absl::StrCat(inputs_->GetSelectorForm(live)),
           variant.restarted_at.has_value()
               ? FormatTimestamp(*variant.restarted_at)
               : ""}),
      "*", variant.instances.value_or(-1));
}

std::string Renderer::GetDeploymentName(const Variant& variant) const {
  return FormatDeploymentName(GetStringAt(base(), {"metadata", "name"}),
                              variant.label);
}

std::vector<ConfigReference> Renderer::FindConfigReferences(
    const Variant& variant) const {
  if (!variant.patch.is_null())
    return planner::FindConfigReferences(
        GetPodSpec(CustomizeBase(base(), variant).value_or(Json())));
  std::vector<ConfigReference> config_references = inputs_->config_references;
  std::erase_if(config_references, [&](const ConfigReference& reference) {
    return variant.env.contains(reference.env_name);
  });
  return config_references;
}

absl::StatusOr<Child> Renderer::MakeDeployment(
    const Variant& variant, const LiveChild* live, PodConfig config,
    std::optional<Fingerprint::RolloutRole> role) const {
  RETURN_IF_ERROR(variant.validation_error);
  if (!variant.patch.is_null())
    RETURN_IF_ERROR(CustomizeBase(base(), variant).status());
  const Inputs::SelectorForm form = inputs_->GetSelectorForm(live);
  Fingerprint desired = {
      base_digest(), ComputeVariantDigest(variant, live),
      config.annotations.empty()
          ? ""
          : ComputeShortDigest({PrintJson(config.annotations)}),
      config.data_digest};
  const Fingerprint observed = Fingerprint::FromDeployment(live);
  const bool same_selector = observed.base_digest == desired.base_digest &&
                             observed.variant_digest == desired.variant_digest;
  if (live != nullptr && !live->terminating && form != Inputs::kLegacy &&
      !same_selector &&
      live->projection.selector !=
          PrintJson(inputs_->MakeSelector(variant, form))) {
    return absl::FailedPreconditionError(
        absl::StrCat("the base's selector has changed, or `isolate` has, but a "
                     "Deployment's selector is immutable; revert the change, "
                     "rename the base to replace its Deployments without "
                     "downtime, or delete Deployment ",
                     live->name, " so that it is recreated"));
  }
  // A variant whose own pod inputs change after its staged update is no longer
  // a health gate, because a failure cannot be attributed to the base.
  const bool same_pod_inputs = observed.variant_digest.starts_with(
      desired.variant_digest.substr(0, desired.variant_digest.find('*')));
  if (observed.base_digest == desired.base_digest &&
      observed.config_digest == desired.config_digest &&
      observed.role != Fingerprint::kUnstaged)
    desired.role = same_pod_inputs ? observed.role : Fingerprint::kStaged;
  desired.role = role.value_or(desired.role);
  return Child{.id = {kDeployments, GetDeploymentName(variant)},
               .digest = desired.Serialize(),
               .render = [inputs = inputs_, variant,
                          annotations = std::move(config.annotations), form] {
                 return inputs->Render(variant, annotations, form);
               }};
}

StringMap Renderer::GetPodSelector(const Variant& variant,
                                   const LiveChild* live) const {
  const Inputs::SelectorForm form = inputs_->GetSelectorForm(live);
  // Pods that predate their namesake may have the same identity labels as its
  // pods.
  if (form == Inputs::kLegacy ||
      (form == Inputs::kOwnerName && inputs_->pod_owner.has_namesake))
    return GetStringMapAt(inputs_->MakeSelector(variant, form),
                          {"matchLabels"});
  return inputs_->MakeIdentityLabels(variant, form);
}

StringMap GetBasePodLabels(const Json& base, bool isolate) {
  StringMap labels =
      GetStringMapAt(base, {"spec", "template", "metadata", "labels"});
  if (!isolate) return labels;
  for (const auto& item :
       GetValueAt(base, {"spec", "selector", "matchLabels"}).items())
    labels.erase(item.key());
  for (const Json& expression :
       GetListAt(base, {"spec", "selector", "matchExpressions"}))
    labels.erase(GetStringAt(expression, {"key"}));
  return labels;
}

}  // namespace mutant::planner::mutation
