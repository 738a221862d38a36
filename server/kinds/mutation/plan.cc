#include "server/kinds/mutation/plan.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field.h"
#include "manifest/json/json.h"
#include "manifest/names.h"
#include "server/kinds/mutation/isolation.h"
#include "server/kinds/mutation/render/base_deployment.h"
#include "server/kinds/mutation/render/config_annotations.h"
#include "server/kinds/mutation/render/customize.h"
#include "server/kinds/mutation/render/render.h"
#include "server/kinds/mutation/rollout/rollout_planner.h"
#include "server/kinds/mutation/shared_claims.h"
#include "server/kinds/mutation/variant_status.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"

namespace mutant::planner::mutation {
namespace {

constexpr size_t kLabelsPerSelector = 50;

Child MakeVariantService(const ParentResource& parent, const std::string& name,
                         const Variant& variant, const VariantSet& variant_set,
                         const StringMap& pod_selector) {
  Json service = MakeObject(kServices, parent, name,
                            {{std::string(kVariantLabel), variant.label}});
  service["spec"] = variant_set.service;
  service["spec"]["selector"] = pod_selector;
  return MakeChild(kServices, parent, std::move(service));
}

// Pods that started before mutantd distinguished namesakes can have identical
// labels.
HealthStatus CheckNamesakeOverlap(const StringMap& pod_selector,
                                  const ObservedState& observed) {
  if (!observed.namesake_deployments.has_value()) return {};
  for (const LiveChildPointer& deployment : *observed.namesake_deployments) {
    if (GetValueOrEmpty(deployment->labels, kVariantLabel) ==
            GetValueOrEmpty(pod_selector, kVariantLabel) &&
        std::ranges::includes(
            GetStringMapAt(ParseJsonOrNull(deployment->projection.selector),
                           {"matchLabels"}),
            pod_selector))
      return {Health::kConflict,
              absl::StrCat("its Service also selects the pods of Deployment ",
                           deployment->name, ", which belongs to ",
                           deployment->controller.kind, " ",
                           deployment->controller.name,
                           "; rename either base to replace its Deployments "
                           "with distinctly labeled ones")};
  }
  return {};
}

VariantResult AddVariantChildren(const ParentResource& parent,
                                 const Variant& variant,
                                 const VariantSet& variant_set,
                                 VariantPlan variant_plan,
                                 const ObservedState& observed, Plan& plan) {
  const ChildId& id = variant_plan.id;
  if (absl::IsAlreadyExists(variant.validation_error))
    return {
        &variant,
        id,
        nullptr,
        {Health::kConflict, std::string(variant.validation_error.message())}};
  if (!variant_plan.deployment.ok()) {
    plan.children.push_back({id, Child::kRetain});
    plan.children.push_back({{kServices, id.name}, Child::kRetain});
    return {&variant,
            id,
            observed.FindChild(id),
            {Health::kInvalid,
             std::string(variant_plan.deployment.status().message())}};
  }
  HealthStatus health_status = AssessHealth(
      plan.children.emplace_back(*std::move(variant_plan.deployment)),
      observed);
  if (variant_plan.blocked_status.health != Health::kReady)
    health_status = std::move(variant_plan.blocked_status);
  if (!variant_set.service.is_null()) {
    health_status.MergeWorst(AssessHealthWithChildId(
        plan.children.emplace_back(MakeVariantService(
            parent, id.name, variant, variant_set, variant_plan.pod_selector)),
        observed));
    health_status.MergeWorst(
        CheckNamesakeOverlap(variant_plan.pod_selector, observed));
  }
  return {&variant, id, observed.FindChild(id), std::move(health_status),
          std::move(variant_plan.pod_selector)};
}

// When the base is renamed, each variant's old Deployment is retained until the
// variant is Ready under the new name. Its old Service keeps selecting it,
// because clients and routes refer to that name. A preview describes the final
// state, in which every variant that can be written is Ready.
void RetainPredecessors(const ParentResource& parent,
                        const VariantSet& variant_set,
                        const std::vector<VariantResult>& results,
                        const ObservedState& observed, Plan& plan) {
  absl::flat_hash_map<std::string_view, const VariantResult*> result_by_label;
  absl::flat_hash_set<std::string_view> current_names;
  for (const VariantResult& result : results) {
    result_by_label.emplace(result.variant->label, &result);
    current_names.insert(result.id.name);
  }
  for (const auto& [id, object] : observed.children) {
    const auto entry =
        result_by_label.find(GetValueOrEmpty(object->labels, kVariantLabel));
    if (entry == result_by_label.end() || current_names.contains(id.name) ||
        !object->labels.contains(kVariantLabel))
      continue;
    const VariantResult& successor = *entry->second;
    const Health health = successor.health_status.health;
    if (observed.preview ? IsRejected(health) : health != Health::kReady) {
      plan.children.push_back({id, Child::kRetain});
    } else if (id.type == kServices && !variant_set.service.is_null() &&
               !object->terminating) {
      plan.children.push_back(
          MakeVariantService(parent, id.name, *successor.variant, variant_set,
                             successor.pod_selector));
    }
  }
}

// Selects the pods of the unready variants and of `watched_labels`.
std::vector<std::string> MakePodSelectors(
    const std::vector<VariantResult>& results,
    const std::vector<std::string_view>& watched_labels) {
  std::set<std::string_view> labels(watched_labels.begin(),
                                    watched_labels.end());
  for (const VariantResult& result : results) {
    if (result.live == nullptr || !result.variant->validation_error.ok())
      continue;
    const WorkloadRollout::State state = result.live->projection.rollout.state;
    if (state == WorkloadRollout::kProgressing ||
        state == WorkloadRollout::kFailed)
      labels.insert(result.variant->label);
  }
  std::vector<std::string> selectors;
  const std::vector<std::string_view> sorted_labels(std::from_range, labels);
  for (const auto batch : std::views::chunk(sorted_labels, kLabelsPerSelector))
    selectors.push_back(
        absl::StrCat(kVariantLabel, " in (", absl::StrJoin(batch, ","), ")"));
  return selectors;
}

// Removes expired variants from `variant_set` and requeues at the next expiry.
// For a Mutation whose variants Git does not own, also requests a SpecUpdate
// that deletes the expired entries.
void RemoveExpiredVariants(const Kind& kind, const ParentResource& parent,
                           Flavor flavor, absl::Time now,
                           VariantSet& variant_set, Plan& plan) {
  const size_t expired_count = std::erase_if(
      variant_set.variants,
      [&](const Variant& variant) { return variant.expires_at <= now; });
  for (const Variant& variant : variant_set.variants)
    plan.RequeueAt(variant.expires_at);
  if (expired_count == 0 || flavor != Flavor::kMutation ||
      parent.variants_from_git)
    return;
  plan.spec_updates.push_back(
      {kind.name(), parent.name, "remove expired variants", [now](Json& spec) {
         std::erase_if(
             spec["variants"].get_ref<Json::array_t&>(),
             [&](const Json& entry) {
               return ParseTimestamp(GetStringAt(entry, {"expiresAt"}))
                          .value_or(absl::InfiniteFuture()) <= now;
             });
       }});
}

bool IsSuccessor(const Variant& other, const Variant& variant,
                 const Json& base) {
  return &other != &variant && other.successors.empty() &&
         std::ranges::any_of(
             variant.successors, [&](const std::string& successor) {
               return successor.starts_with(other.label + "@") &&
                      successor == FormatSuccessor(base, other);
             });
}

// A preview describes the final state, in which every successor is Ready.
void OmitReplacedVariants(VariantSet& variant_set) {
  std::set<std::string> replaced_labels;
  for (const Variant& variant : variant_set.variants) {
    if (!variant.successors.empty() &&
        std::ranges::any_of(variant_set.variants, [&](const Variant& other) {
          return IsSuccessor(other, variant, variant_set.base);
        }))
      replaced_labels.insert(variant.label);
  }
  std::erase_if(variant_set.variants, [&](const Variant& variant) {
    return replaced_labels.contains(variant.label);
  });
}

// Requests the removal of each variant that has a successor with Ready pods.
// Requires every variant that can run the latest base to do so.
void RemoveReplacedVariants(const Kind& kind, const ParentResource& parent,
                            const Json& base,
                            const std::vector<VariantResult>& results,
                            Plan& plan) {
  for (const VariantResult& result : results) {
    const Variant& variant = *result.variant;
    const auto is_ready_successor = [&](const VariantResult& other) {
      return other.health_status.health == Health::kReady &&
             other.live->projection.replicas > 0 &&
             !IsPaused(other.live->annotations) &&
             IsSuccessor(*other.variant, variant, base);
    };
    if (variant.successors.empty() ||
        std::ranges::none_of(results, is_ready_successor))
      continue;
    plan.health_status.MergeWorst(
        {Health::kRollingOut, absl::StrCat("removing the promoted variant ",
                                           QuoteString(variant.label))});
    plan.spec_updates.push_back(
        {kind.name(), parent.name, "remove promoted variant " + variant.label,
         [field = kind.traits().variants_field,
          label = variant.label](Json& spec) {
           std::erase_if(spec[field].get_ref<Json::array_t&>(),
                         [&](const Json& entry) {
                           return GetStringAt(entry, {"label"}) == label &&
                                  entry.contains("successors");
                         });
         }});
  }
}

void ReportSharedClaims(const VariantSet& variant_set,
                        const ObservedState& observed,
                        std::vector<VariantResult>& results, Plan& plan) {
  const std::map<std::string_view, std::string> warnings =
      FindSharedClaims(variant_set, observed);
  for (VariantResult& result : results) {
    const auto warning = warnings.find(result.variant->label);
    if (warning == warnings.end()) continue;
    plan.warnings.push_back(warning->second);
    if (result.health_status.health != Health::kReady)
      absl::StrAppend(&result.health_status.message, "; ", warning->second);
  }
}

PodOwner MakePodOwner(const ParentResource& parent, Flavor flavor,
                      const ObservedState& observed) {
  return {ConvertNameToLabelValue(parent.name),
          ConvertNameToLabelValue(
              absl::StrCat(parent.name, "_", GetShortKindName(flavor))),
          observed.namesake_deployments.has_value()};
}

// A stalled rollout's health replaces that of the variants. Otherwise the
// rollout's message is prepended to the variants' message.
void MergeRolloutPlan(RolloutPlan& rollout_plan, const ObservedState& observed,
                      Plan& plan) {
  if (const Health health = plan.health_status.health;
      GetStringAt(rollout_plan.status, {"state"}) == "Complete" &&
      (IsStalled(health) || health == Health::kUnavailable ||
       health == Health::kPaused))
    rollout_plan.status["state"] = "Degraded";
  plan.pod_list_deadline = rollout_plan.pod_list_deadline;
  plan.RequeueAt(rollout_plan.requeue_time);
  SetOrErase(plan.status, "rollout", std::move(rollout_plan.status));
  if (IsStalled(rollout_plan.health_status.health)) {
    plan.health_status = std::move(rollout_plan.health_status);
  } else if (rollout_plan.health_status.health != Health::kReady) {
    plan.health_status = {
        std::ranges::max(plan.health_status.health,
                         rollout_plan.health_status.health, {}, GetSeverity),
        absl::StrCat(rollout_plan.health_status.message,
                     plan.health_status.message.empty() ? "" : "; ",
                     plan.health_status.message)};
  }
  for (Child& record : rollout_plan.records)
    plan.AddChild(std::move(record), observed);
}

}  // namespace

absl::StatusOr<Plan> PlanVariants(const Kind& kind,
                                  const ParentResource& parent, Flavor flavor,
                                  const ObservedState& observed,
                                  absl::Time now) {
  ASSIGN_OR_RETURN(VariantSet variant_set,
                   ParseVariantSet(Field(parent.spec, "spec"), flavor));
  // A resource that has children keeps running where it is.
  if (observed.children.empty())
    RETURN_IF_ERROR(CheckBaseNamespace(Field(parent.spec, "spec")["deployment"],
                                       parent.ns));
  Plan plan;
  RemoveExpiredVariants(kind, parent, flavor, now, variant_set, plan);
  if (observed.preview && !parent.variants_from_git)
    OmitReplacedVariants(variant_set);
  plan.warnings = CheckIsolation(observed, variant_set);

  std::optional<std::string> salt;
  if (variant_set.restart_on_config_change &&
      observed.query_objects != nullptr) {
    const Child secret = MakeSaltSecret(parent, flavor);
    const LiveChild* live = observed.FindChild(secret.id);
    plan.AddChild(secret, observed);
    if (live == nullptr && !observed.preview) {
      plan.RetainAllChildren(observed);
      return plan;
    }
    // A preview uses a random salt until the Secret exists, so that its output
    // cannot be used to brute-force a Secret's content either.
    salt = live == nullptr ? GenerateToken() : live->projection.token_digest;
  }

  RolloutPlan rollout_plan =
      PlanRollout({parent, variant_set, observed,
                   MakePodOwner(parent, flavor, observed), salt, now});
  std::vector<VariantResult> results;
  results.reserve(variant_set.variants.size());
  for (auto [variant, variant_plan] :
       std::views::zip(variant_set.variants, rollout_plan.variant_plans))
    results.push_back(AddVariantChildren(
        parent, variant, variant_set, std::move(variant_plan), observed, plan));
  RetainPredecessors(parent, variant_set, results, observed, plan);
  ReportSharedClaims(variant_set, observed, results, plan);
  SummarizeVariants(results, observed, plan);
  if (!parent.variants_from_git && (rollout_plan.status.is_null() ||
                                    rollout_plan.status["state"] == "Complete"))
    RemoveReplacedVariants(kind, parent, variant_set.base, results, plan);
  MergeRolloutPlan(rollout_plan, observed, plan);
  plan.pod_selectors = MakePodSelectors(results, rollout_plan.watched_labels);
  if (flavor == Flavor::kMutation)
    plan.AddTokenSecret(parent, kind.GetTokenSecretName(parent.name), observed);
  return plan;
}

}  // namespace mutant::planner::mutation
