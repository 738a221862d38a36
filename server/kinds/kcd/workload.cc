
#include "server/kinds/kcd/workload.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "manifest/json/json.h"
#include "manifest/resource_status.h"
#include "server/planner/object_builders.h"
#include "server/planner/projection/child_projection.h"
#include "server/planner/projection/pod_template.h"

namespace mutant::planner::kcd {
namespace {

constexpr ApiType kMutations = {"neiam.org/v1", "Mutation", "mutations"};

// Converts a Mutation's status to the rollout progress of a workload.
WorkloadRollout GetMutationRollout(const ResourceStatus& status,
                                   int64_t generation) {
  const StatusCondition ready = status.GetReadyCondition();
  WorkloadRollout rollout;
  rollout.message = "waiting for its variants";
  if (status.observed_generation != generation) return rollout;
  rollout.message = ready.message;
  // A staged rollout already attributes failures to the base. Without one,
  // GetRolloutSince derives the result from the health of the variants.
  const bool is_complete = status.rollout_state.empty()
                               ? !status.summary.empty()
                               : status.rollout_state == "Complete" ||
                                     status.rollout_state == "Degraded";
  rollout.state =
      is_complete ? WorkloadRollout::kComplete : WorkloadRollout::kProgressing;
  if (status.rollout_state == "Halted" ||
      status.rollout_state == "RolledBack" ||
      (ready.reason == GetHealthReason(Health::kInvalid) &&
       status.summary.empty()))
    rollout.state = WorkloadRollout::kFailed;
  return rollout;
}

// If `expected_image` is not empty, the update applies only to a container that
// has that image.
SpecUpdate MakeImageUpdate(const std::string& mutation_name,
                           const std::string& container,
                           const std::string& desired_image,
                           const std::string& expected_image = "") {
  return {"Mutation", mutation_name,
          absl::StrCat("set the image of ", container, " to ", desired_image),
          [=](Json& spec) {
            Json& pod_spec = spec["deployment"]["spec"]["template"]["spec"];
            const auto is_target = [&](const Json* candidate) {
              return GetStringAt(*candidate, {"name"}) == container &&
                     (expected_image.empty() ||
                      GetStringAt(*candidate, {"image"}) == expected_image);
            };
            if (std::ranges::any_of(ListContainers(pod_spec), is_target))
              ReplaceImage(pod_spec, container, desired_image);
          }};
}

template <const ApiType& kType>
LiveWorkload ProjectWorkload(const Json& json) {
  Object object = ProjectPatchTarget(json);
  object.labels = GetStringMapAt(json, {"metadata", "labels"});
  const Json* workload = &json;
  if (kType == kMutations) workload = &GetValueAt(json, {"spec", "deployment"});
  if (kType == kCronJobs) workload = &GetValueAt(json, {"spec", "jobTemplate"});
  const Json& pod_template = GetValueAt(*workload, {"spec", "template"});
  const ResourceStatus mutation_status =
      kType == kMutations ? ResourceStatus::Parse(GetValueAt(json, {"status"}))
                          : ResourceStatus();
  WorkloadProjection projection = {
      .base_labels = {},
      .containers = {},
      .pod_labels = GetStringMapAt(pod_template, {"metadata", "labels"}),
      .replicas = GetIntAt(json, {"spec", "replicas"}),
      .rollout = kType == kMutations
                     ? GetMutationRollout(mutation_status, object.generation)
                     : ParseWorkloadRollout(kType, json)};
  if (kType == kMutations)
    projection.base_labels = GetStringMapAt(*workload, {"metadata", "labels"});
  for (const VariantStatus& variant : mutation_status.variants) {
    const Health health =
        ParseHealthReason(variant.reason).value_or(Health::kReady);
    projection.has_ready_variant |= health == Health::kReady;
    if (health != Health::kReady && mutation_status.rollout_state.empty())
      projection.unready_variants[variant.label] = {health, variant.message};
  }
  for (const char* list_name : kContainerLists) {
    for (const Json& container : GetListAt(pod_template, {"spec", list_name}))
      projection.containers.push_back({GetStringAt(container, {"name"}),
                                       GetStringAt(container, {"image"}),
                                       list_name});
  }
  std::set<std::string> app_label_values;
  for (const StringMap* labels : {&object.labels, &projection.base_labels}) {
    if (labels->contains(kSelectorKey))
      app_label_values.emplace(GetValueOrEmpty(*labels, kSelectorKey));
  }
  if (!IsVariant(object) && !object.terminating)
    object.index_keys = {app_label_values.begin(), app_label_values.end()};
  return {std::move(object), std::move(projection)};
}

template <const ApiType& kType>
constexpr auto kWorkloadInformer =
    MakeInformerSpec<ProjectWorkload<kType>>(kType, kSelectorKey);
// Not filtered by label, because the labels of its base also select a Mutation.
constexpr auto kMutationInformer =
    MakeInformerSpec<ProjectWorkload<kMutations>>(kMutations, "", "",
                                                  /*optional=*/true);

}  // namespace

std::vector<Workload> Workload::ListSelected(const Spec& spec,
                                             const ObservedState& observed) {
  std::vector<Workload> selected;
  for (const auto* informer_spec :
       {&kWorkloadInformer<kDeployments>, &kWorkloadInformer<kStatefulSets>,
        &kWorkloadInformer<kDaemonSets>, &kWorkloadInformer<kCronJobs>,
        &kMutationInformer}) {
    for (const auto& object : observed.ListObjectsByIndex(
             *informer_spec,
             std::string(GetValueOrEmpty(spec.selector, kSelectorKey)))) {
      if (std::ranges::includes(object->labels, spec.selector) ||
          std::ranges::includes(object->projection.base_labels, spec.selector))
        selected.push_back({*informer_spec, object});
    }
  }
  return selected;
}

std::string Workload::reference() const {
  return absl::StrCat(informer_spec_->type.kind, "/", object_->name);
}
int64_t Workload::replicas() const { return projection().replicas; }
const StringMap& Workload::pod_labels() const {
  return projection().pod_labels;
}
std::vector<std::string> Workload::ListUnreadyVariants() const {
  std::vector<std::string> names;
  for (const auto& [label, health_status] : projection().unready_variants) {
    if (projection().has_ready_variant)
      names.push_back(absl::StrCat(object_->name, "/", label));
  }
  return names;
}

WorkloadRollout Workload::GetRolloutSince(
    absl::Time start_time,
    const std::vector<std::string>& ignored_variants) const {
  WorkloadRollout rollout = projection().rollout;
  IgnoreStaleDeadline(rollout, FormatTimestamp(start_time));
  if (rollout.state != WorkloadRollout::kComplete) return rollout;
  const std::set<std::string_view> ignored_variant_set(ignored_variants.begin(),
                                                       ignored_variants.end());
  HealthStatus worst_health;
  for (const auto& [label, health_status] : projection().unready_variants) {
    if (!ignored_variant_set.contains(absl::StrCat(object_->name, "/", label)))
      worst_health.MergeWorst(
          {health_status.health, absl::StrCat("variant ", QuoteString(label),
                                              ": ", health_status.message)});
  }
  if (worst_health.health != Health::kReady)
    rollout.state = IsStalled(worst_health.health)
                        ? WorkloadRollout::kFailed
                        : WorkloadRollout::kProgressing;
  rollout.message = worst_health.message;
  return rollout;
}

std::optional<std::string> Workload::GetImage(
    const std::string& container) const {
  const auto it = std::ranges::find(projection().containers, container,
                                    &WorkloadProjection::Container::name);
  if (it == projection().containers.end()) return std::nullopt;
  return it->image;
}

std::string Workload::DescribeRollout(const WorkloadRollout& rollout,
                                      const ObservedState& observed) const {
  return absl::StrCat(reference(), ": ", ExplainRollout(rollout, observed));
}

void Workload::RequestPodDiagnosis(Plan& plan) const {
  if (informer_spec_->type != kMutations &&
      projection().rollout.state != WorkloadRollout::kNotObserved)
    plan.pod_selectors.push_back(FormatLabelSelector(pod_labels()));
}

void Workload::SetImage(const std::string& container, const std::string& image,
                        Plan& plan, std::optional<int64_t> replicas) const {
  if (informer_spec_->type == kMutations) {
    plan.spec_updates.push_back(
        MakeImageUpdate(object_->name, container, image));
    return;
  }
  Json patch;
  Json& workload =
      informer_spec_->type == kCronJobs ? patch["spec"]["jobTemplate"] : patch;
  for (const auto& [name, current_image, list_name] : projection().containers) {
    if (current_image == GetImage(container))
      workload["spec"]["template"]["spec"][list_name].push_back(
          {{"name", name}, {"image", image}});
  }
  if (replicas.has_value()) patch["spec"]["replicas"] = *replicas;
  plan.patches.push_back(
      {absl::StrCat("set the image of ", reference(), " to ", image),
       informer_spec_, object_, [patch] { return patch; }});
}

void Workload::Scale(int64_t replicas, Plan& plan) const {
  plan.patches.push_back({absl::StrCat("scale ", reference(), " to ", replicas),
                          informer_spec_, object_, [replicas] {
                            return Json{{"spec", {{"replicas", replicas}}}};
                          }});
}

void Workload::RevertImage(const std::string& container,
                           const std::string& image,
                           const std::string& previous_image,
                           std::vector<SpecUpdate>& spec_updates) const {
  if (informer_spec_->type == kMutations)
    spec_updates.push_back(MakeImageUpdate(object_->name, container,
                                           /*desired_image=*/previous_image,
                                           /*expected_image=*/image));
}

}  // namespace mutant::planner::kcd
