// Selects the base and the config annotations that each variant should run.

#ifndef SERVER_KINDS_MUTATION_ROLLOUT_ROLLOUT_PLANNER_H_
#define SERVER_KINDS_MUTATION_ROLLOUT_ROLLOUT_PLANNER_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/kinds/mutation/render/render.h"
#include "server/kinds/mutation/spec.h"
#include "server/planner/plan.h"

namespace mutant::planner::mutation {

struct VariantPlan {
  // On error, the variant is Invalid and its live children are retained.
  absl::StatusOr<Child> deployment;
  ChildId id;
  StringMap pod_selector;
  // Not kReady if the variant's desired state cannot be rendered yet.
  HealthStatus blocked_status = {};
};

struct RolloutPlan {
  // One per variant, in the order of VariantSet::variants.
  std::vector<VariantPlan> variant_plans;
  // The remaining fields are empty without spec.rollout.
  // The ControllerRevisions of RolloutRecords.
  std::vector<Child> records = {};
  // The health of the rollout as a whole.
  HealthStatus health_status = {};
  Json status = {};
  // The variants whose pods must be listed even while they are ready, and
  // Plan::pod_list_deadline.
  std::vector<std::string_view> watched_labels = {};
  std::optional<absl::Time> pod_list_deadline = {};
  absl::Time requeue_time = absl::InfiniteFuture();
};

struct RolloutInputs {
  const ParentResource& parent;
  const VariantSet& variant_set;
  const ObservedState& observed;
  PodOwner pod_owner;
  // Set if changes to ConfigMaps and Secrets restart pods.
  std::optional<std::string> salt;
  absl::Time now;
};

// Without spec.rollout, or in a preview, every variant gets the latest base and
// config. Otherwise a base or config change is applied to at most maxConcurrent
// variants at a time, in list order, and a new base bakes after the first batch
// and after the last.
//
// Rollout progress is derived from `observed` alone, so it survives a restart
// and the loss of the store.
RolloutPlan PlanRollout(const RolloutInputs& inputs);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_ROLLOUT_ROLLOUT_PLANNER_H_
