#include "server/kinds/mutation/rollout/bake.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace mutant::planner::mutation {
namespace {

// A base change that the API server normalizes away replaces no pod, and the
// old restarts of those pods say nothing about it.
constexpr absl::Duration kMaxRegressionAge = absl::Minutes(10);

bool AreAllPodsReady(const std::vector<const LiveChild*>& deployments,
                     const ObservedState& observed) {
  return std::ranges::all_of(deployments, [&](const LiveChild* deployment) {
    return std::ssize(
               observed.GetPods(deployment->projection.rollout).ready_pods) >=
           deployment->projection.replicas;
  });
}

}  // namespace

std::string FindRegression(const LiveChild& deployment, const BakeRecord* bake,
                           const ObservedState& observed, absl::Time now) {
  const RevisionPods& pods = observed.GetPods(deployment.projection.rollout);
  if (pods.regression_time >
      (bake == nullptr ? now : bake->start_time) - kMaxRegressionAge)
    return pods.regression;
  if (bake == nullptr) return "";
  for (const RevisionPods::ReadyPod& pod : pods.ready_pods) {
    // A creation time has a precision of one second.
    if (pod.creation_time + absl::Seconds(1) <= bake->start_time &&
        pod.ready_time > bake->last_ready_time)
      return absl::StrCat("pod ", pod.name,
                          " lost its readiness during the bake");
  }
  return "";
}

std::optional<BakeRecord> StartBake(
    BakeRecord::Stage stage, const std::vector<const LiveChild*>& health_gates,
    const ObservedState& observed, absl::Time now) {
  if (!AreAllPodsReady(health_gates, observed)) return std::nullopt;
  BakeRecord bake = {stage, now};
  for (const LiveChild* deployment : health_gates) {
    for (const RevisionPods::ReadyPod& pod :
         observed.GetPods(deployment->projection.rollout).ready_pods)
      bake.last_ready_time = std::max(bake.last_ready_time, pod.ready_time);
  }
  return bake;
}

bool HasBakePassed(absl::Time end_time,
                   const std::vector<const LiveChild*>& health_gates,
                   const ObservedState& observed) {
  return observed.pod_list_time >= end_time &&
         AreAllPodsReady(health_gates, observed);
}

}  // namespace mutant::planner::mutation
