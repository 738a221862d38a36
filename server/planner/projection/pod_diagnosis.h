#ifndef SERVER_PLANNER_PROJECTION_POD_DIAGNOSIS_H_
#define SERVER_PLANNER_PROJECTION_POD_DIAGNOSIS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "manifest/json/json.h"

namespace mutant::planner {

// Why a Pod is not ready.
struct PodDiagnosis {
  // In order of how likely each is to be the cause of an incomplete rollout.
  enum Severity {
    kNone,
    kStarting,
    kUnready,
    kUnschedulable,
    kCannotStart,
    kCrashing,
    // A crash loop of at least 3 restarts, or a pull error that no retry
    // resolves.
    kFatal
  };
  Severity severity = kNone;
  // Names the Pod, container, reason, exit code and termination message. It
  // omits the restart count, so that a crash loop does not cause repeated
  // status writes.
  std::string message;
};

// Returns nullopt if `pod` is ready or terminating.
std::optional<PodDiagnosis> DiagnosePod(const Json& pod);

// The state of the Pods of one revision of one workload.
struct RevisionPods {
  struct ReadyPod {
    std::string name;
    absl::Time creation_time;
    // When the Pod last became ready, by its node's clock.
    absl::Time ready_time;
  };

  std::vector<ReadyPod> ready_pods;
  // The most severe diagnosis.
  std::optional<PodDiagnosis> diagnosis;
  // Describes a Pod that has restarted or is no longer ready, or is empty.
  std::string regression;
  // When that happened. It is the latest such time, and InfiniteFuture while a
  // container is down.
  absl::Time regression_time = absl::InfinitePast();

  // Ignores a terminating Pod.
  void AddPod(const Json& pod);
};

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_PROJECTION_POD_DIAGNOSIS_H_
