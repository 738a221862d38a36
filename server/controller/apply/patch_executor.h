#ifndef SERVER_CONTROLLER_APPLY_PATCH_EXECUTOR_H_
#define SERVER_CONTROLLER_APPLY_PATCH_EXECUTOR_H_

#include <string>

#include "absl/time/time.h"
#include "base/backoff.h"
#include "server/controller/reconcile_context.h"
#include "server/planner/plan.h"

namespace mutant::controller {

// Executes the object patches and spec updates of one resource's plan, with
// backoff while consecutive plans request the same ones. Not thread-safe.
class PatchExecutor {
 public:
  // Returns whether a patch was applied, which makes `plan` stale.
  bool Run(ReconcileContext& context, const planner::Plan& plan);

  // Not ready if a patch or spec update of the last plan failed or was
  // reverted repeatedly.
  const planner::HealthStatus& health() const { return health_; }

 private:
  bool ApplyPatch(ReconcileContext& context, const planner::ObjectPatch& patch);

  // The concatenated descriptions of the last plan's patches and spec updates.
  std::string backoff_key_;
  int success_count_ = 0;
  absl::Time retry_time_ = absl::InfinitePast();
  Backoff backoff_{absl::Milliseconds(100), absl::Seconds(30)};
  planner::HealthStatus health_;
};

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_APPLY_PATCH_EXECUTOR_H_
