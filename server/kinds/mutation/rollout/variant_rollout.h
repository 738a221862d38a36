#ifndef SERVER_KINDS_MUTATION_ROLLOUT_VARIANT_ROLLOUT_H_
#define SERVER_KINDS_MUTATION_ROLLOUT_VARIANT_ROLLOUT_H_

#include <optional>

#include "server/kinds/mutation/render/render.h"
#include "server/kinds/mutation/rollout/rollout_planner.h"
#include "server/kinds/mutation/spec.h"

namespace mutant::planner::mutation {

// The observed rollout state of one variant, before the plan is applied.
struct VariantRolloutState {
  const Variant& variant;
  // The Deployment named after the latest base or, if none exists, after the
  // stable base.
  const LiveChild* live = nullptr;
  Fingerprint live_fingerprint = {};
  // The base to render from until the variant gets a slot. Null if the spec of
  // that base is no longer available.
  const Renderer* current_base = nullptr;
  // The base to render from once it gets a slot. Null if no update is pending.
  const Renderer* target_base = nullptr;
  // It occupies one of the maxConcurrent slots.
  bool holds_slot = false;

  const ChildProjection& projection() const { return live->projection; }
  bool IsOnBase(const Renderer& base) const {
    return live_fingerprint.base_digest == base.base_digest();
  }
};

// Decides which base each variant runs and should run, regardless of the other
// variants.
class VariantRolloutPlanner {
 public:
  // `stable_base` may be null. `has_failed`: the failure of the latest base is
  // recorded.
  VariantRolloutPlanner(const RolloutInputs& inputs,
                        const Renderer& latest_base,
                        const Renderer* stable_base, bool has_failed)
      : inputs_(inputs),
        latest_base_(latest_base),
        stable_base_(stable_base),
        has_failed_(has_failed) {}

  // There is no stable base, or the latest base differs from it.
  bool HasBaseChanged() const;
  bool IsRollingBack() const;

  VariantRolloutState ComputeState(const Variant& variant) const;

  // Renders `variant` from `base` with the desired config.
  VariantPlan PlanOnBase(
      const Variant& variant, const Renderer& base,
      std::optional<Fingerprint::RolloutRole> role = std::nullopt) const;
  // Renders the variant as it runs while it waits for a slot.
  VariantPlan PlanOnCurrentBase(const VariantRolloutState& state) const;
  // Whether rendering from `base` would leave the live pod template unchanged.
  bool KeepsPodTemplate(const VariantRolloutState& state,
                        const Renderer& base) const;

 private:
  const LiveChild* FindDeployment(const Variant& variant,
                                  const Renderer& base) const;
  PodConfig ComputeDesiredConfig(const Variant& variant,
                                 const Renderer& base) const;
  VariantPlan MakeVariantPlan(
      const Variant& variant, const Renderer& base, PodConfig config,
      std::optional<Fingerprint::RolloutRole> role) const;
  const Renderer* SelectCurrentBase(const VariantRolloutState& state) const;
  const Renderer* SelectTargetBase(const VariantRolloutState& state) const;

  const RolloutInputs& inputs_;
  const Renderer& latest_base_;
  const Renderer* const stable_base_;
  const bool has_failed_;
};

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_ROLLOUT_VARIANT_ROLLOUT_H_
