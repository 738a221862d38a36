#include "server/kinds/kcd/rollout_state_machine.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "base/text.h"
#include "manifest/json/json.h"
#include "manifest/names.h"
#include "server/kinds/kcd/traffic_router.h"
#include "server/planner/object_builders.h"

namespace mutant::planner::kcd {
namespace {

class RolloutStateMachine {
 public:
  RolloutStateMachine(const ParentResource& parent, const Spec& spec,
                      const std::vector<Workload>& workloads,
                      const ObservedState& observed, absl::Time now,
                      RolloutStatus& rollout_status, Plan& plan)
      : parent_(parent),
        spec_(spec),
        observed_(observed),
        now_(now),
        rollout_status_(rollout_status),
        attempt_(*rollout_status.attempt),
        plan_(plan) {
    for (const Workload& workload : workloads) {
      if (!workload.GetImage(attempt_.container).has_value()) continue;
      if (attempt_.rollback_images.contains(workload.reference()))
        targets_.push_back(&workload);
      if (workload.reference() == attempt_.live_workload)
        live_workload_ = &workload;
    }
    if (!is_blue_green() || !spec.blue_green.has_value()) return;
    router_ = TrafficRouter::Create(*spec.blue_green, observed);
    if (router_.ok()) {
      if (const absl::Status validation_status =
              router_->FindLiveIndex(workloads).status();
          !validation_status.ok())
        router_ = validation_status;
    }
    if (router_.ok() && (targets_.size() != 1 || live_workload_ == nullptr))
      router_ = absl::FailedPreconditionError(
          "one of the two blue-green Deployments was replaced during the "
          "rollout");
  }

  void Run() {
    if (attempt_.step == RolloutStep::kRollBack) {
      RollBack();
      return;
    }
    if (attempt_.step == RolloutStep::kRecord) {
      RecordVersion();
      return;
    }
    if (targets_.empty()) {
      FailAttempt(
          "the target workloads were deleted or no longer match "
          "spec.selector");
      return;
    }
    if (is_blue_green() && !router_.ok()) {
      FailAttempt(std::string(router_.status().message()));
      return;
    }
    const bool is_switch_started = attempt_.step == RolloutStep::kSwitch ||
                                   attempt_.step == RolloutStep::kScaleDown;
    if (is_blue_green() && !is_switch_started &&
        router_->IsLive(idle_workload())) {
      FailAttempt(absl::StrCat("another writer switched the traffic to ",
                               idle_workload().reference()));
      return;
    }
    const RolloutStep step = attempt_.step;
    RunCurrentStep();
    if (!rollout_status_.attempt.has_value() || attempt_.step != step ||
        step == RolloutStep::kScaleDown)
      return;
    // A patch that switches traffic may already be in flight, so kSwitch gets a
    // one-minute grace period after the deadline.
    const absl::Time deadline = attempt_.start_time + spec_.timeout;
    if (now_ < deadline ||
        (step == RolloutStep::kSwitch && !plan_.patches.empty() &&
         now_ < deadline + absl::Minutes(1))) {
      plan_.RequeueAt(now_ < deadline ? deadline : deadline + absl::Minutes(1));
      return;
    }
    const std::string failure_message =
        absl::StrCat("timed out after ", absl::FormatDuration(spec_.timeout),
                     " at ", wait_description_);
    plan_ = {};
    FailAttempt(failure_message);
  }

 private:
  bool is_blue_green() const { return !attempt_.live_workload.empty(); }
  const Workload& idle_workload() const { return *targets_.front(); }
  bool HasDesiredImage(const Workload& workload) const {
    return workload.GetImage(attempt_.container) == attempt_.image;
  }

  void RunCurrentStep() {
    switch (attempt_.step) {
      case RolloutStep::kVerify:
        if (RunVerifiers(spec_.pre_rollout_verifiers) &&
            (is_blue_green() || RunVerifiers(spec_.pre_traffic_verifiers)))
          TransitionTo(RolloutStep::kUpdate);
        break;
      case RolloutStep::kUpdate:
        if (EnsureImageUpdated()) TransitionTo(RolloutStep::kAwait);
        break;
      case RolloutStep::kAwait:
        if (CheckRolloutComplete())
          TransitionTo(is_blue_green() ? RolloutStep::kVerifyIdle
                                       : RolloutStep::kRecord);
        break;
      case RolloutStep::kVerifyIdle:
        if (CheckStepDone(
                !router_->RouteVerificationTraffic(idle_workload(), plan_),
                "updating the selector of the verification Service") &&
            RunVerifiers(spec_.pre_traffic_verifiers))
          TransitionTo(RolloutStep::kScaleUp);
        break;
      case RolloutStep::kScaleUp:
        if (EnsureReplicaCount(idle_workload(), live_workload_->replicas()) &&
            CheckRolloutComplete())
          TransitionTo(RolloutStep::kSwitch);
        break;
      case RolloutStep::kSwitch:
        if (router_->IsLive(idle_workload()) ||
            (EnsureReplicaCount(idle_workload(), live_workload_->replicas()) &&
             CheckRolloutComplete() &&
             CheckStepDone(!router_->RouteLiveTraffic(idle_workload(), plan_),
                           "switching the traffic")))
          TransitionTo(spec_.blue_green->scale_down ? RolloutStep::kScaleDown
                                                    : RolloutStep::kRecord);
        break;
      default:
        // kScaleDown. Skipped if traffic was switched back to the previously
        // live Deployment, or if the updated one was scaled to zero.
        if (router_->IsLive(*live_workload_) ||
            idle_workload().replicas() == 0 ||
            EnsureReplicaCount(*live_workload_, 0))
          TransitionTo(RolloutStep::kRecord);
    }
  }

  void TransitionTo(RolloutStep step) {
    attempt_.completed_steps.push_back(std::exchange(attempt_.step, step));
    CheckStepDone(true, "starting");
  }

  // Returns `!is_pending`. If pending, reports `wait_reason` in the plan's
  // health status.
  bool CheckStepDone(bool is_pending, std::string_view wait_reason) {
    if (!is_pending) return true;
    wait_description_ =
        absl::StrCat("step ", GetStepName(attempt_.step), ": ", wait_reason);
    plan_.health_status = {Health::kRollingOut,
                           absl::StrCat("version ", attempt_.version, " is at ",
                                        wait_description_)};
    return false;
  }

  // Discards the planned patches, then starts a rollback or finishes the
  // attempt.
  void FailAttempt(const std::string& failure_message) {
    attempt_.failure_message = TruncateString(failure_message, 1000);
    plan_.patches.clear();
    if (spec_.rollback_enabled && attempt_.step != RolloutStep::kVerify) {
      TransitionTo(RolloutStep::kRollBack);
    } else {
      rollout_status_.FinishAttempt(now_);
    }
  }

  Child MakeVerifierPod(const Verifier& verifier, const std::string& name,
                        bool is_restricted) const {
    Json env = Json::array();
    for (const auto& [variable, value] :
         StringMap{{"NAMESPACE", parent_.ns},
                   {"IMAGE", attempt_.image},
                   {"VERSION", attempt_.version}})
      env.push_back({{"name", variable}, {"value", value}});
    Json container = {
        {"name", "verify"}, {"image", verifier.image}, {"env", std::move(env)}};
    Json pod = MakeObject(kPods, parent_, name);
    SetOrErase(pod["metadata"], "annotations", verifier.annotations);
    pod["spec"] =
        is_restricted
            ? MakeRestrictedPodSpec(std::move(container), /*user_id=*/65532)
            : Json{{"containers", Json::array({std::move(container)})}};
    pod["spec"]["restartPolicy"] = "Never";
    for (const std::string& secret : spec_.pull_secrets)
      pod["spec"]["imagePullSecrets"].push_back({{"name", secret}});
    return MakeChild(kPods, parent_, std::move(pod), Child::kCreateOnly);
  }

  // A verifier runs as its image's user, which may be root, unless Pod Security
  // admission rejects that. The enforced level can come from the cluster's
  // configuration, so only the rejection reveals it.
  Child PlanVerifierPod(const Verifier& verifier) {
    const std::string id_digest = ComputeShortDigest(
        {parent_.uid, attempt_.image, FormatTimestamp(attempt_.start_time),
         GetStepName(attempt_.step), absl::StrCat(verifier_count_++),
         verifier.image});
    const std::string name = absl::StrCat(ShortenName(parent_.name), "-verify-",
                                          id_digest.substr(0, 10));
    const ChildId restricted_id = {kPods, name + "-r"};
    const auto error = observed_.apply_errors.find({kPods, name});
    const bool is_restricted =
        observed_.FindChild(restricted_id) != nullptr ||
        observed_.apply_errors.contains(restricted_id) ||
        (error != observed_.apply_errors.end() &&
         error->second.message.contains("violates PodSecurity"));
    return MakeVerifierPod(verifier, is_restricted ? restricted_id.name : name,
                           is_restricted);
  }

  // Runs one verifier Pod at a time, in order, and returns true once all have
  // succeeded. The Pods are pruned when the step ends.
  bool RunVerifiers(const std::vector<Verifier>& verifiers) {
    return std::ranges::all_of(verifiers, [&](const Verifier& verifier) {
      const std::string& image = verifier.image;
      const HealthStatus health_status = AssessHealth(
          plan_.children.emplace_back(PlanVerifierPod(verifier)), observed_);
      if (!IsStalled(health_status.health))
        return CheckStepDone(health_status.health != Health::kReady,
                             absl::StrCat(image, ": ", health_status.message));
      FailAttempt(absl::StrCat("verification by ", image,
                               " failed: ", health_status.message));
      return false;
    });
  }

  // Returns true if every target has the desired image; otherwise plans the
  // updates.
  bool EnsureImageUpdated() {
    for (const Workload* target : targets_) {
      // The rollout of a Deployment with zero replicas would verify nothing.
      const bool needs_scale_up = is_blue_green() && target->replicas() == 0;
      if (!HasDesiredImage(*target) || needs_scale_up)
        target->SetImage(
            attempt_.container, attempt_.image, plan_,
            needs_scale_up ? std::optional<int64_t>(1) : std::nullopt);
    }
    return CheckStepDone(!plan_.patches.empty() || !plan_.spec_updates.empty(),
                         "setting the image");
  }

  // Returns true if every target's rollout is complete. Fails the attempt if a
  // rollout failed or another writer changed a target's image.
  bool CheckRolloutComplete() {
    bool all_complete = true;
    for (const Workload* target : targets_) {
      const WorkloadRollout rollout = target->GetRolloutSince(
          attempt_.start_time, attempt_.initially_unready_variants);

      if (!HasDesiredImage(*target)) {
        FailAttempt(absl::StrCat("another writer changed the image of ",
                                 target->reference()));
        return false;
      }
      if (rollout.state == WorkloadRollout::kComplete) continue;
      if (HasRolloutFailed(rollout, observed_)) {
        FailAttempt(target->DescribeRollout(rollout, observed_));
        return false;
      }
      target->RequestPodDiagnosis(plan_);
      all_complete =
          all_complete &&
          CheckStepDone(true, target->DescribeRollout(rollout, observed_));
    }
    return all_complete;
  }

  // Returns true if `workload` has `replicas`; otherwise plans the patch.
  bool EnsureReplicaCount(const Workload& workload, int64_t replicas) {
    if (workload.replicas() != replicas) workload.Scale(replicas, plan_);
    return CheckStepDone(workload.replicas() != replicas,
                         absl::StrCat("scaling ", workload.reference()));
  }

  void RecordVersion() {
    const auto config_map =
        observed_.GetObject(kConfigMapInformer, spec_.config_map_name);
    const bool is_recorded =
        spec_.config_map_name.empty() ||
        (config_map != nullptr &&
         GetValueOrEmpty(config_map->projection.by_key, spec_.config_map_key) ==
             ComputeShortDigest({attempt_.version}));
    if (CheckStepDone(!is_recorded,
                      "writing ConfigMap " + spec_.config_map_name)) {
      rollout_status_.FinishAttempt(now_);
      return;
    }
    Json patch;
    patch["metadata"]["name"] = spec_.config_map_name;
    patch["data"][spec_.config_map_key] = attempt_.version;
    plan_.patches.push_back(
        {"write the version to ConfigMap " + spec_.config_map_name,
         &kConfigMapInformer, config_map, [patch] { return patch; }});
  }

  // Skips a target whose image another writer has changed, and a blue-green
  // Deployment that receives traffic.
  void RollBack() {
    std::vector<SpecUpdate> deferred_updates;
    for (const Workload* target : targets_) {
      const std::string& previous_image =
          attempt_.rollback_images[target->reference()];
      if (!HasDesiredImage(*target))
        target->RevertImage(attempt_.container, attempt_.image, previous_image,
                            deferred_updates);
      if (!HasDesiredImage(*target) || previous_image == attempt_.image ||
          (is_blue_green() && (!router_.ok() || router_->IsLive(*target))))
        continue;
      target->SetImage(attempt_.container, previous_image, plan_,
                       is_blue_green() ? std::optional(attempt_.idle_replicas)
                                       : std::nullopt);
    }
    if (CheckStepDone(!plan_.patches.empty() || !plan_.spec_updates.empty(),
                      "restoring the last stable version"))
      rollout_status_.FinishAttempt(now_);
    plan_.spec_updates.append_range(deferred_updates);
  }

  const ParentResource& parent_;
  const Spec& spec_;
  const ObservedState& observed_;
  const absl::Time now_;
  RolloutStatus& rollout_status_;
  // Dangling after RolloutStatus::FinishAttempt.
  RolloutAttempt& attempt_;
  Plan& plan_;

  std::vector<const Workload*> targets_;
  // Blue-green only: the Deployment that was live when the attempt started.
  const Workload* live_workload_ = nullptr;
  absl::StatusOr<TrafficRouter> router_ = absl::FailedPreconditionError(
      "spec.strategy was changed during the rollout");
  int verifier_count_ = 0;
  std::string wait_description_;
};

}  // namespace

void AdvanceRollout(const ParentResource& parent, const Spec& spec,
                    const std::vector<Workload>& workloads,
                    const ObservedState& observed, absl::Time now,
                    RolloutStatus& rollout_status, Plan& plan) {
  RolloutStateMachine(parent, spec, workloads, observed, now, rollout_status,
                      plan)
      .Run();
}

}  // namespace mutant::planner::kcd
