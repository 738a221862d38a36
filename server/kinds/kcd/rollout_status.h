// The typed status of a KCD. It is also the only persisted state of the rollout
// state machine.

#ifndef SERVER_KINDS_KCD_ROLLOUT_STATUS_H_
#define SERVER_KINDS_KCD_ROLLOUT_STATUS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "manifest/json/json.h"

namespace mutant::planner::kcd {

enum class RolloutStep {
  kVerify,
  kUpdate,
  kAwait,
  kVerifyIdle,
  kScaleUp,
  kSwitch,
  kScaleDown,
  kRecord,
  kRollBack
};

// Returns the name under which `step` is stored in the status.
std::string_view GetStepName(RolloutStep step);

// One rollout of one version. The inputs of each step are persisted before the
// step starts, so that it can be repeated after a crash.
struct RolloutAttempt {
  std::string version;
  std::string digest;
  // Pinned by digest.
  std::string image;
  std::string container;
  absl::Time start_time;
  std::vector<RolloutStep> completed_steps = {};
  RolloutStep step = RolloutStep::kVerify;
  // Maps the reference of each workload to update to the image that a rollback
  // restores.
  StringMap rollback_images = {};
  // Blue-green only: the reference of the Deployment that received traffic when
  // the attempt started, and the replica count that the idle Deployment had.
  std::string live_workload = {};
  int64_t idle_replicas = 0;
  // Empty unless the attempt has failed.
  std::string failure_message = {};
  // Variants, as MUTATION/LABEL, that were unready before the attempt started.
  std::vector<std::string> initially_unready_variants = {};
};

struct RolloutStatus {
  // The rollout in progress, if any.
  std::optional<RolloutAttempt> attempt;
  // Newest first: {version, digest, image, container, status, time, message}.
  Json::array_t history;
  std::vector<std::string> failed_digests;
  std::string success_version;
  // References of the workloads that `success_version` was rolled out to.
  std::vector<std::string> updated_workloads;

  static RolloutStatus FromJson(const Json& status);
  Json ToJson() const;

  // Returns the most recent successful entry of `history`, or JSON null.
  const Json& FindLastSuccess() const;
  // Moves `attempt`, which must be set, into `history`.
  void FinishAttempt(absl::Time now);
};

}  // namespace mutant::planner::kcd

#endif  // SERVER_KINDS_KCD_ROLLOUT_STATUS_H_
