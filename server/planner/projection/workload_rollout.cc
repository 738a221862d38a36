#include "server/planner/projection/workload_rollout.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "manifest/json/json.h"
#include "server/planner/projection/pod_diagnosis.h"

namespace mutant::planner {
namespace {

struct PodCounts {
  int64_t desired;
  int64_t updated;
  int64_t outdated;
  int64_t available;
};

PodCounts CountPods(const ApiType& type, const Json& object) {
  const Json& status = GetValueAt(object, {"status"});
  const Json& strategy = GetValueAt(object, {"spec", "updateStrategy"});
  const bool is_daemon_set = type == kDaemonSets;
  const int64_t desired = is_daemon_set
                              ? GetIntAt(status, {"desiredNumberScheduled"})
                              : GetIntAt(object, {"spec", "replicas"});
  const int64_t updated = GetIntAt(
      status, {is_daemon_set ? "updatedNumberScheduled" : "updatedReplicas"});
  const int64_t available = GetIntAt(
      status, {is_daemon_set ? "numberAvailable" : "availableReplicas"});
  if (type == kDeployments)
    return {desired, updated, GetIntAt(status, {"replicas"}) - updated,
            available};
  // Pods that OnDelete or a partition excludes from the update count as
  // updated.
  const int64_t exempt =
      GetStringAt(strategy, {"type"}) == "OnDelete"
          ? desired
          : GetIntAt(strategy, {"rollingUpdate", "partition"});
  return {desired, std::min(desired, updated + exempt),
          GetIntAt(status, {"replicas"}) - desired, available};
}

std::string DescribePendingPods(const PodCounts& counts) {
  if (counts.updated < counts.desired)
    return absl::StrCat(counts.updated, " of ", counts.desired,
                        " pods are up to date");
  if (counts.outdated > 0)
    return absl::StrCat(counts.outdated,
                        counts.outdated == 1 ? " old pod is" : " old pods are",
                        " still running");
  if (counts.available < counts.updated)
    return absl::StrCat(counts.available, " of ", counts.updated,
                        " pods are available");
  return "";
}

const std::string& GetCurrentRevision(const ApiType& type, const Json& object) {
  if (type == kStatefulSets)
    return GetStringAt(object, {"status", "updateRevision"});
  return GetStringAt(
      object,
      {"metadata", "annotations",
       type == kDeployments ? kDeploymentRevisionAnnotation
                            : "deprecated.daemonset.template.generation"});
}

WorkloadRollout ParsePodCompletion(const Json& pod) {
  const std::string& phase = GetStringAt(pod, {"status", "phase"});
  WorkloadRollout rollout;
  rollout.state = phase == "Failed" ? WorkloadRollout::kFailed
                                    : WorkloadRollout::kProgressing;
  if (phase == "Succeeded") rollout.state = WorkloadRollout::kComplete;
  const std::optional<PodDiagnosis> diagnosis = DiagnosePod(pod);
  if (diagnosis.has_value() && diagnosis->severity == PodDiagnosis::kFatal)
    rollout.state = WorkloadRollout::kFailed;
  rollout.message =
      diagnosis.has_value()
          ? diagnosis->message
          : absl::StrCat("pod ", GetStringAt(pod, {"metadata", "name"}),
                         " is running");
  return rollout;
}

}  // namespace

std::string MakeRevisionKey(std::string_view kind, std::string_view name,
                            std::string_view revision) {
  return absl::StrCat(kind, "/", name, "/", revision);
}

WorkloadRollout ParseWorkloadRollout(const ApiType& type, const Json& object) {
  if (type == kPods) return ParsePodCompletion(object);
  WorkloadRollout rollout;
  if (type != kDeployments && type != kStatefulSets && type != kDaemonSets) {
    rollout.state = WorkloadRollout::kComplete;
    return rollout;
  }
  const Json& status = GetValueAt(object, {"status"});
  rollout.ready_replicas = GetIntAt(status, {"readyReplicas"});
  if (GetIntAt(status, {"observedGeneration"}) <
      GetIntAt(object, {"metadata", "generation"})) {
    rollout.message =
        absl::StrCat("waiting for the ", type.kind, " controller");
    return rollout;
  }
  const Json& conditions = GetValueAt(status, {"conditions"});
  const std::string& progressing_reason = GetStringAt(
      FindElementByField(conditions, "type", "Progressing"), {"reason"});
  const PodCounts counts = CountPods(type, object);
  rollout.message = DescribePendingPods(counts);
  rollout.has_no_available_pod = counts.desired > 0 && counts.available == 0;
  rollout.is_paused =
      counts.updated < counts.desired && GetBoolAt(object, {"spec", "paused"});
  if (counts.updated > 0)
    rollout.revision_key =
        MakeRevisionKey(type.kind, GetStringAt(object, {"metadata", "name"}),
                        GetCurrentRevision(type, object));
  rollout.state = rollout.message.empty() ? WorkloadRollout::kComplete
                                          : WorkloadRollout::kProgressing;
  if (progressing_reason == "ProgressDeadlineExceeded") {
    rollout.state = WorkloadRollout::kFailed;
    rollout.deadline_exceeded_time =
        GetStringAt(FindElementByField(conditions, "type", "Progressing"),
                    {"lastUpdateTime"});
  }
  rollout.was_complete = progressing_reason == "NewReplicaSetAvailable";
  rollout.replica_failure = GetStringAt(
      FindElementByField(conditions, "type", "ReplicaFailure"), {"message"});
  return rollout;
}

void IgnoreStaleDeadline(WorkloadRollout& rollout,
                         std::string_view ignored_deadline_time) {
  if (!rollout.deadline_exceeded_time.empty() &&
      rollout.deadline_exceeded_time <= ignored_deadline_time)
    rollout.state = rollout.message.empty() ? WorkloadRollout::kComplete
                                            : WorkloadRollout::kProgressing;
}

}  // namespace mutant::planner
