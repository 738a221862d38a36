#include "server/kinds/mutation/rollout/variant_rollout.h"

#include <optional>
#include <string>
#include <utility>

#include "server/planner/child_object.h"

namespace mutant::planner::mutation {

bool VariantRolloutPlanner::HasBaseChanged() const {
  return stable_base_ == nullptr ||
         stable_base_->base_digest() != latest_base_.base_digest();
}

bool VariantRolloutPlanner::IsRollingBack() const {
  return has_failed_ && inputs_.variant_set.rollout->auto_rollback &&
         stable_base_ != nullptr;
}

const LiveChild* VariantRolloutPlanner::FindDeployment(
    const Variant& variant, const Renderer& base) const {
  return inputs_.observed.FindChild(
      {kDeployments, base.GetDeploymentName(variant)});
}

PodConfig VariantRolloutPlanner::ComputeDesiredConfig(
    const Variant& variant, const Renderer& base) const {
  return ComputePodConfig(base.FindConfigReferences(variant), inputs_.salt,
                          FindDeployment(variant, base), inputs_.observed);
}

VariantPlan VariantRolloutPlanner::MakeVariantPlan(
    const Variant& variant, const Renderer& base, PodConfig config,
    std::optional<Fingerprint::RolloutRole> role) const {
  const LiveChild* live = FindDeployment(variant, base);
  return {base.MakeDeployment(variant, live, std::move(config), role),
          {kDeployments, base.GetDeploymentName(variant)},
          base.GetPodSelector(variant, live)};
}

VariantPlan VariantRolloutPlanner::PlanOnBase(
    const Variant& variant, const Renderer& base,
    std::optional<Fingerprint::RolloutRole> role) const {
  return MakeVariantPlan(variant, base, ComputeDesiredConfig(variant, base),
                         role);
}

bool VariantRolloutPlanner::KeepsPodTemplate(const VariantRolloutState& state,
                                             const Renderer& base) const {
  const VariantPlan plan = PlanOnBase(state.variant, base);
  if (state.live == nullptr || !plan.deployment.ok() ||
      plan.id.name != state.live->name)
    return false;
  const std::string live_digest =
      AppliedState::FromObject(*state.live).pod_template_digest;
  Json deployment = plan.deployment->render();
  if (ComputePodTemplateDigest(deployment) == live_digest) return true;
  // A promotion can add this annotation, which does not affect the containers.
  Json& metadata = deployment["spec"]["template"]["metadata"];
  Json annotations = GetStringMapAt(metadata, {"annotations"});
  annotations.erase(kDefaultContainerAnnotation);
  SetOrErase(metadata, "annotations", std::move(annotations));
  return ComputePodTemplateDigest(deployment) == live_digest;
}

const Renderer* VariantRolloutPlanner::SelectCurrentBase(
    const VariantRolloutState& state) const {
  if (IsRollingBack()) return stable_base_;
  if (!HasBaseChanged() || state.IsOnBase(latest_base_)) return &latest_base_;
  if (state.live == nullptr)
    return stable_base_ != nullptr || has_failed_ ? stable_base_
                                                  : &latest_base_;
  const bool is_edited =
      state.live_fingerprint.variant_digest !=
      (stable_base_ != nullptr ? *stable_base_ : latest_base_)
          .ComputeVariantDigest(state.variant, state.live);
  // A promoted variant has lost the overrides that the latest base now
  // contains. Rendering it from the stable base would revert its pods.
  if (is_edited && !has_failed_ && KeepsPodTemplate(state, latest_base_))
    return &latest_base_;
  // A variant that a superseded rollout updated keeps its Deployment until it
  // gets a slot. Reverting it to the stable base first would restart it twice.
  const bool is_on_intermediate_base =
      stable_base_ != nullptr && !state.IsOnBase(*stable_base_) &&
      !state.projection().drifted && !is_edited;
  return is_on_intermediate_base ? nullptr : stable_base_;
}

const Renderer* VariantRolloutPlanner::SelectTargetBase(
    const VariantRolloutState& state) const {
  if (state.current_base != &latest_base_ && !has_failed_) return &latest_base_;
  return state.current_base != nullptr && state.IsOnBase(*state.current_base) &&
                 ComputeDesiredConfig(state.variant, *state.current_base)
                         .annotations != GetLiveConfig(state.live).annotations
             ? state.current_base
             : nullptr;
}

VariantRolloutState VariantRolloutPlanner::ComputeState(
    const Variant& variant) const {
  VariantRolloutState state = {variant, FindDeployment(variant, latest_base_)};
  if (state.live == nullptr && stable_base_ != nullptr)
    state.live = FindDeployment(variant, *stable_base_);
  state.live_fingerprint = Fingerprint::FromDeployment(state.live);
  state.current_base = SelectCurrentBase(state);
  if (state.live == nullptr || state.live->terminating ||
      !variant.validation_error.ok())
    return state;
  if (!IsPaused(state.live->annotations))
    state.target_base = SelectTargetBase(state);

  const WorkloadRollout& rollout = state.projection().rollout;
  const bool is_under_evaluation =
      stable_base_ != nullptr && state.IsOnBase(*stable_base_)
          ? !state.live_fingerprint.config_digest.empty() &&
                !rollout.was_complete
          : !has_failed_;
  const bool has_failed_or_regressed =
      HasRolloutFailed(rollout, inputs_.observed) || rollout.was_complete;
  state.holds_slot = is_under_evaluation &&
                     rollout.state != WorkloadRollout::kComplete &&
                     (state.live_fingerprint.role == Fingerprint::kHealthGate ||
                      (state.live_fingerprint.role == Fingerprint::kStaged &&
                       !has_failed_or_regressed));
  return state;
}

VariantPlan VariantRolloutPlanner::PlanOnCurrentBase(
    const VariantRolloutState& state) const {
  if (state.current_base != nullptr) {
    PodConfig config = ComputeDesiredConfig(state.variant, *state.current_base);
    if (PodConfig live_config = GetLiveConfig(state.live);
        state.IsOnBase(*state.current_base) &&
        live_config.annotations != config.annotations)
      config = std::move(live_config);
    return MakeVariantPlan(state.variant, *state.current_base,
                           std::move(config), std::nullopt);
  }
  const ChildId id = {kDeployments,
                      state.live == nullptr
                          ? latest_base_.GetDeploymentName(state.variant)
                          : state.live->name};
  VariantPlan retained = {
      Child{id, Child::kRetain}, id,
      latest_base_.GetPodSelector(state.variant, state.live)};
  if (state.live == nullptr ||
      (!state.live_fingerprint.variant_digest.empty() &&
       state.live_fingerprint.variant_digest !=
           latest_base_.ComputeVariantDigest(state.variant, state.live))) {
    retained.blocked_status = {
        has_failed_ ? Health::kRolloutHalted : Health::kRollingOut,
        "no stable base is recorded to render this variant from; waiting for "
        "the rollout to update it"};
  }
  return retained;
}

}  // namespace mutant::planner::mutation
