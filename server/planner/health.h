// Health assessment of children and resources, as reported in status.

#ifndef SERVER_PLANNER_HEALTH_H_
#define SERVER_PLANNER_HEALTH_H_

#include <optional>
#include <string>
#include <string_view>

#include "server/planner/observed_state.h"
#include "server/planner/projection/workload_rollout.h"

namespace mutant::planner {

// kHealthTraits in health.cc defines the properties of each value.
enum class Health {
  kReady,
  kRollingOut,
  kPending,  // Not written yet.
  kPaused,
  kUnavailable,  // No pod is available, and none is merely starting.

  kRetrying,
  kRepeatedDrift,  // Reported as "Fighting".
  kProgressDeadlineExceeded,
  kFailed,
  kRolloutHalted,
  kConflict,
  kInvalid,
};

// Returns the `reason` that status reports.
std::string_view GetHealthReason(Health health);
std::optional<Health> ParseHealthReason(std::string_view reason);
// A greater value is worse. Each Health has a distinct severity.
int GetSeverity(Health health);

// Whether recovery requires user intervention.
bool IsStalled(Health health);

// Whether the desired state was written, regardless of how its rollout ended.
bool IsApplied(Health health);

// Whether the desired state cannot be written at all.
bool IsRejected(Health health);

struct HealthStatus {
  Health health = Health::kReady;
  std::string message = {};

  // Replaces this status with `other` if other.health is more severe.
  void MergeWorst(HealthStatus other);
};

// Returns why `rollout` is incomplete. In order of preference: its
// spec.paused, its ReplicaFailure condition, the diagnosis of its current pods,
// or its pod counts.
std::string ExplainRollout(const WorkloadRollout& rollout,
                           const ObservedState& observed);

// Whether `rollout` cannot complete without user intervention: it exceeded its
// deadline, has spec.paused, or one of its current pods has a fatal diagnosis.
bool HasRolloutFailed(const WorkloadRollout& rollout,
                      const ObservedState& observed);

// Returns why `child` is not in sync or, if it is, the health of its rollout.
HealthStatus AssessHealth(const Child& child, const ObservedState& observed);
// Like AssessHealth, but prefixes a non-empty message with child.id.
HealthStatus AssessHealthWithChildId(const Child& child,
                                     const ObservedState& observed);

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_HEALTH_H_
