#ifndef SERVER_CONTROLLER_STATUS_POD_INSPECTOR_H_
#define SERVER_CONTROLLER_STATUS_POD_INSPECTOR_H_

#include <map>
#include <string>

#include "absl/time/time.h"
#include "base/backoff.h"
#include "server/controller/reconcile_context.h"
#include "server/planner/kind.h"
#include "server/planner/projection/pod_diagnosis.h"

namespace mutant::controller {

// Lists the Pods that the plans of one resource select. Pods are not watched.
// They are listed after an initial delay, in which a healthy rollout can
// finish, and then at intervals that grow to 20 s, or stay at 2 s with
// Plan::pod_list_deadline.
class PodInspector {
 public:
  // Returns whether it attempted a list, which makes `plan` stale.
  bool InspectPods(ReconcileContext& context, const planner::Plan& plan,
                   bool skip_initial_delay);

  // Copies the result of the latest list to `observed`.
  void FillObservedState(planner::ObservedState& observed) const;

 private:
  std::map<std::string, planner::RevisionPods> pods_by_revision_;
  absl::Time list_time_ = absl::InfinitePast();
  std::string list_error_;
  absl::Time attempt_time_ = absl::InfinitePast();
  absl::Duration attempt_duration_;
  absl::Time backoff_end_time_ = absl::InfiniteFuture();
  Backoff backoff_{absl::Seconds(2), absl::Seconds(20)};
};

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_STATUS_POD_INSPECTOR_H_
