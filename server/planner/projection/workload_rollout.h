#ifndef SERVER_PLANNER_PROJECTION_WORKLOAD_ROLLOUT_H_
#define SERVER_PLANNER_PROJECTION_WORKLOAD_ROLLOUT_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "kubernetes/api/object.h"
#include "manifest/json/json.h"

namespace mutant::planner {

// The rollout status of a workload, by the rules of `kubectl rollout status`.
// For a Pod, whether it has run to completion.
struct WorkloadRollout {
  enum State { kNotObserved, kProgressing, kFailed, kComplete };

  State state = kNotObserved;
  // What the rollout is waiting for, or why it failed.
  std::string message;
  // The ReplicaFailure condition's message, such as an exceeded quota.
  std::string replica_failure;
  int64_t ready_replicas = 0;
  // The rollout has completed before, so the progress deadline does not apply
  // to later pod failures.
  bool was_complete = false;
  // The timestamp of the ProgressDeadlineExceeded condition. Reverting to an
  // earlier pod template does not clear that condition immediately.
  std::string deadline_exceeded_time;
  // The workload should have pods, and none is available.
  bool has_no_available_pod = false;
  // A Deployment's spec.paused, which prevents the rollout from completing.
  bool is_paused = false;
  // MakeRevisionKey of the current pod template. Empty while no pod has that
  // template.
  std::string revision_key;
};

inline constexpr std::string_view kDeploymentRevisionAnnotation =
    "deployment.kubernetes.io/revision";

// Identifies one pod template of one workload. `revision` is a Deployment's
// kDeploymentRevisionAnnotation, a StatefulSet's controller-revision-hash or a
// DaemonSet's pod-template-generation.
std::string MakeRevisionKey(std::string_view kind, std::string_view name,
                            std::string_view revision);

// Types other than workloads and Pods are always kComplete.
WorkloadRollout ParseWorkloadRollout(const ApiType& type, const Json& object);

// Clears kFailed if the deadline was exceeded at or before
// `ignored_deadline_time`, because an earlier pod template caused that failure.
void IgnoreStaleDeadline(WorkloadRollout& rollout,
                         std::string_view ignored_deadline_time);

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_PROJECTION_WORKLOAD_ROLLOUT_H_
