#include "server/planner/health.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"

namespace mutant::planner {
namespace {

struct HealthTraits {
  Health health;
  std::string_view reason;
  int severity;
  bool is_stalled = false;
  bool is_applied = false;
  bool is_rejected = false;
};

constexpr HealthTraits kHealthTraits[] = {
    {.health = Health::kReady,
     .reason = "Ready",
     .severity = 0,
     .is_applied = true},
    {.health = Health::kRollingOut,
     .reason = "RollingOut",
     .severity = 1,
     .is_applied = true},
    {.health = Health::kPending, .reason = "Pending", .severity = 2},
    {.health = Health::kPaused, .reason = "Paused", .severity = 3},
    {.health = Health::kUnavailable,
     .reason = "Unavailable",
     .severity = 4,
     .is_applied = true},
    {.health = Health::kRetrying, .reason = "Retrying", .severity = 5},
    {.health = Health::kRepeatedDrift, .reason = "Fighting", .severity = 6},
    {.health = Health::kProgressDeadlineExceeded,
     .reason = "ProgressDeadlineExceeded",
     .severity = 7,
     .is_stalled = true,
     .is_applied = true},
    {.health = Health::kFailed,
     .reason = "Failed",
     .severity = 8,
     .is_stalled = true,
     .is_applied = true},
    {.health = Health::kRolloutHalted,
     .reason = "RolloutHalted",
     .severity = 9,
     .is_stalled = true,
     .is_applied = true},
    {.health = Health::kConflict,
     .reason = "Conflict",
     .severity = 10,
     .is_stalled = true,
     .is_rejected = true},
    {.health = Health::kInvalid,
     .reason = "Invalid",
     .severity = 11,
     .is_stalled = true,
     .is_rejected = true}};

const HealthTraits& GetTraits(Health health) {
  const HealthTraits* traits =
      std::ranges::find(kHealthTraits, health, &HealthTraits::health);
  CHECK(traits != std::end(kHealthTraits));
  return *traits;
}

Health ConvertCauseToHealth(ApplyError::Cause cause) {
  switch (cause) {
    case ApplyError::kRejected:
      return Health::kInvalid;
    case ApplyError::kOwnershipConflict:
      return Health::kConflict;
    case ApplyError::kRepeatedDrift:
      return Health::kRepeatedDrift;
    case ApplyError::kTransient:
      break;
  }
  return Health::kRetrying;
}

// Returns nullopt if the child is in sync, or is paused and has only drifted.
std::optional<HealthStatus> AssessSyncHealth(const ChildSyncState& sync_state) {
  if (sync_state.state == ChildSyncState::kInSync) return std::nullopt;
  if (sync_state.paused) {
    if (sync_state.state == ChildSyncState::kDrifted) return std::nullopt;
    return HealthStatus{Health::kPaused,
                        absl::StrCat("update is blocked until the annotation ",
                                     kPausedAnnotation, " is removed")};
  }
  if (sync_state.apply_error != nullptr)
    return HealthStatus{ConvertCauseToHealth(sync_state.apply_error->cause),
                        sync_state.apply_error->message};
  if (sync_state.state == ChildSyncState::kTerminating)
    return HealthStatus{
        Health::kRetrying,
        "object is terminating and will be recreated after its deletion"};
  return HealthStatus{Health::kPending, "waiting to be written"};
}

HealthStatus AssessRolloutHealth(const ChildId& id,
                                 const WorkloadRollout& rollout,
                                 const ObservedState& observed) {
  if (rollout.state == WorkloadRollout::kComplete) return {};
  const std::string cause = ExplainRollout(rollout, observed);
  if (!HasRolloutFailed(rollout, observed)) {
    const std::optional<PodDiagnosis>& diagnosis =
        observed.GetPods(rollout).diagnosis;
    const bool is_down =
        rollout.has_no_available_pod &&
        (rollout.was_complete ||
         (diagnosis.has_value() &&
          diagnosis->severity >= PodDiagnosis::kUnschedulable));
    return {is_down ? Health::kUnavailable : Health::kRollingOut, cause};
  }
  if (id.type == kPods || rollout.state != WorkloadRollout::kFailed)
    return {Health::kFailed, cause};
  return {Health::kProgressDeadlineExceeded,
          absl::StrCat("rollout exceeded its progress deadline: ", cause)};
}

}  // namespace

std::string_view GetHealthReason(Health health) {
  return GetTraits(health).reason;
}

std::optional<Health> ParseHealthReason(std::string_view reason) {
  const HealthTraits* traits =
      std::ranges::find(kHealthTraits, reason, &HealthTraits::reason);
  if (traits == std::end(kHealthTraits)) return std::nullopt;
  return traits->health;
}

int GetSeverity(Health health) { return GetTraits(health).severity; }
bool IsStalled(Health health) { return GetTraits(health).is_stalled; }
bool IsApplied(Health health) { return GetTraits(health).is_applied; }
bool IsRejected(Health health) { return GetTraits(health).is_rejected; }

void HealthStatus::MergeWorst(HealthStatus other) {
  if (GetSeverity(other.health) > GetSeverity(health)) *this = std::move(other);
}

std::string ExplainRollout(const WorkloadRollout& rollout,
                           const ObservedState& observed) {
  if (rollout.state == WorkloadRollout::kNotObserved) return rollout.message;
  if (rollout.is_paused)
    return "the Deployment has spec.paused: true, so Kubernetes starts no new "
           "pod; remove that field";
  if (!rollout.replica_failure.empty()) return rollout.replica_failure;
  const std::optional<PodDiagnosis>& diagnosis =
      observed.GetPods(rollout).diagnosis;
  return diagnosis.has_value() ? diagnosis->message : rollout.message;
}

bool HasRolloutFailed(const WorkloadRollout& rollout,
                      const ObservedState& observed) {
  const std::optional<PodDiagnosis>& diagnosis =
      observed.GetPods(rollout).diagnosis;
  return rollout.state == WorkloadRollout::kFailed ||
         (rollout.state == WorkloadRollout::kProgressing &&
          (rollout.is_paused || (diagnosis.has_value() &&
                                 diagnosis->severity == PodDiagnosis::kFatal)));
}

HealthStatus AssessHealth(const Child& child, const ObservedState& observed) {
  const ChildSyncState sync_state = ComputeSyncState(child, observed);
  if (std::optional<HealthStatus> sync_health = AssessSyncHealth(sync_state))
    return *std::move(sync_health);
  HealthStatus health_status = AssessRolloutHealth(
      child.id, sync_state.live->projection.rollout, observed);
  if (IsPaused(sync_state.live->annotations))
    health_status.message = absl::StrCat(
        "paused by the annotation ", kPausedAnnotation,
        health_status.message.empty() ? "" : "; ", health_status.message);
  return health_status;
}

HealthStatus AssessHealthWithChildId(const Child& child,
                                     const ObservedState& observed) {
  HealthStatus health_status = AssessHealth(child, observed);
  if (!health_status.message.empty())
    health_status.message = absl::StrCat(child.id, ": ", health_status.message);
  return health_status;
}

}  // namespace mutant::planner
