#include "server/kinds/mutation/rollout/rollout_planner.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "server/kinds/mutation/render/base_deployment.h"
#include "server/kinds/mutation/rollout/bake.h"
#include "server/kinds/mutation/rollout/rollout_records.h"
#include "server/kinds/mutation/rollout/variant_rollout.h"

namespace mutant::planner::mutation {
namespace {

constexpr size_t kMaxEarlierDigests = 10;
constexpr absl::Duration kRejectedBaseRetryDelay = absl::Minutes(1);

// When spec.rollout is added together with a new base, no stable base is
// recorded. Returns the newest base in the history that a Deployment runs
// successfully.
std::optional<Persisted<StableRecord>> RecoverStableRecord(
    const RolloutInputs& inputs, const Renderer& latest_base) {
  std::set<std::string> running_digests;
  for (const auto& [id, live] : inputs.observed.children) {
    if (id.type == kDeployments && live->projection.replicas > 0 &&
        live->projection.rollout.state == WorkloadRollout::kComplete)
      running_digests.insert(
          Fingerprint::FromDeployment(live.get()).base_digest);
  }
  running_digests.erase(latest_base.base_digest());
  std::optional<Persisted<StableRecord>> stable;
  if (running_digests.empty() || inputs.observed.scan_history == nullptr)
    return stable;
  inputs.observed.scan_history([&](const Json& spec) {
    StableRecord record = {GetValueAt(spec, {"deployment"}),
                           GetBoolAt(spec, {"isolate"}), 1};
    if (!CheckBase(Field(record.base)).ok()) return true;
    SanitizeBase(record.base);
    const std::string digest =
        Renderer(inputs.parent, inputs.pod_owner, record.base, record.isolate)
            .base_digest();
    if (running_digests.contains(digest))
      stable = {record, MakeStableRecord(inputs.parent, digest, record)};
    return !stable.has_value();
  });
  return stable;
}

RolloutRecords LoadRolloutRecords(const RolloutInputs& inputs,
                                  const Renderer& latest_base) {
  RolloutRecords records =
      ReadRolloutRecords(inputs.observed, latest_base.base_digest());
  if (!records.stable.has_value())
    records.stable = RecoverStableRecord(inputs, latest_base);
  // The admission policy that rejected a base may have been removed.
  if (const auto& failure = records.failure;
      failure.has_value() && failure->cause.health == Health::kInvalid &&
      (inputs.observed.retry_requested ||
       failure->retry_time.value_or(absl::InfiniteFuture()) <= inputs.now))
    records.failure.reset();
  return records;
}

class RolloutPlanner {
 public:
  RolloutPlanner(const RolloutInputs& inputs, const Renderer& latest_base)
      : inputs_(inputs),
        policy_(*inputs.variant_set.rollout),
        observed_(inputs.observed),
        latest_base_(latest_base),
        records_(LoadRolloutRecords(inputs, latest_base)),
        stable_base_(records_.stable.transform([&](const StableRecord& record) {
          return Renderer(inputs.parent, inputs.pod_owner, record.base,
                          record.isolate);
        })),
        variant_planner_(
            inputs, latest_base,
            stable_base_.has_value() ? &*stable_base_ : nullptr,
            records_.failure.has_value() &&
                (!stable_base_.has_value() ||
                 stable_base_->base_digest() != latest_base.base_digest())) {}

  RolloutPlan Run() && {
    if (variant_planner_.HasBaseChanged() && records_.failure.has_value())
      failure_ = records_.failure->cause;
    states_.reserve(inputs_.variant_set.variants.size());
    for (const Variant& variant : inputs_.variant_set.variants)
      states_.push_back(variant_planner_.ComputeState(variant));
    uses_substitute_gates_ =
        RequiresBake() &&
        std::ranges::none_of(states_, [&](const VariantRolloutState& state) {
          return IsUpdatedHealthGate(state) || state.target_base != nullptr;
        });
    for (const VariantRolloutState& state : states_) {
      if (IsUpdatedHealthGate(state)) health_gates_.push_back(state.live);
    }
    // The first bake proves nothing once its variants are gone.
    if (!RequiresBake() ||
        (GetBakeStage() == BakeRecord::kFirstBatch && health_gates_.empty()))
      records_.bake.reset();
    for (const VariantRolloutState& state : states_)
      DetectHealthGateFailure(state);

    available_slots_ =
        policy_.max_concurrent -
        std::ranges::count_if(states_, &VariantRolloutState::holds_slot);
    if (RequiresBake() && GetBakeStage() != BakeRecord::kFirstBatchPassed)
      batch_capacity_ =
          records_.bake.has_value()
              ? 0
              : policy_.max_concurrent - std::ssize(health_gates_);
    for (const VariantRolloutState& state : states_)
      plan_.variant_plans.push_back(PlanNextStep(state));
    SummarizeRollout();
    return std::move(plan_);
  }

 private:
  // A first base and a return to a base that was stable do not bake.
  bool RequiresBake() const {
    return policy_.bake_time > absl::ZeroDuration() &&
           stable_base_.has_value() && variant_planner_.HasBaseChanged() &&
           !std::ranges::contains(records_.stable->earlier_digests,
                                  latest_base_.base_digest());
  }

  std::optional<BakeRecord::Stage> GetBakeStage() const {
    return records_.bake.transform(
        [](const BakeRecord& bake) { return bake.stage; });
  }

  // Null unless a bake is in progress.
  const BakeRecord* GetActiveBake() const {
    return records_.bake.has_value() &&
                   records_.bake->stage != BakeRecord::kFirstBatchPassed
               ? &*records_.bake
               : nullptr;
  }

  bool IsUpdatedHealthGate(const VariantRolloutState& state) const {
    return variant_planner_.HasBaseChanged() && state.IsOnBase(latest_base_) &&
           (state.live_fingerprint.role == Fingerprint::kHealthGate ||
            (uses_substitute_gates_ &&
             state.projection().rollout.state == WorkloadRollout::kComplete)) &&
           !state.live->terminating && state.projection().replicas > 0 &&
           state.variant.validation_error.ok();
  }

  // A variant that became unready during the previous rollout remains a health
  // gate; otherwise a second faulty base could be marked stable.
  bool QualifiesAsHealthGate(const VariantRolloutState& state) const {
    const WorkloadRollout& rollout = state.projection().rollout;
    if (state.projection().replicas == 0) return false;
    return rollout.state == WorkloadRollout::kComplete ||
           (rollout.was_complete && !rollout.has_no_available_pod) ||
           (state.live_fingerprint.role == Fingerprint::kHealthGate &&
            (!rollout.was_complete || IsOnFailedOrSupersededBase(state)));
  }

  bool IsOnFailedOrSupersededBase(const VariantRolloutState& state) const {
    return stable_base_.has_value() && !state.IsOnBase(*stable_base_) &&
           !state.IsOnBase(latest_base_);
  }

  HealthStatus AssessVariantPlan(const VariantPlan& variant_plan) const {
    return variant_plan.deployment.ok()
               ? AssessHealth(*variant_plan.deployment, observed_)
               : HealthStatus{
                     Health::kInvalid,
                     std::string(variant_plan.deployment.status().message())};
  }

  void SetFailure(const VariantRolloutState& state, const HealthStatus& cause) {
    if (failure_.has_value()) return;
    failure_ = {cause.health == Health::kInvalid ? Health::kInvalid
                                                 : Health::kRolloutHalted,
                absl::StrCat("the new base failed at variant ",
                             QuoteString(state.variant.label), ": ",
                             TruncateString(cause.message, 2000))};
  }

  void DetectHealthGateFailure(const VariantRolloutState& state) {
    if (failure_.has_value() || !IsUpdatedHealthGate(state)) return;
    if (state.holds_slot &&
        HasRolloutFailed(state.projection().rollout, observed_)) {
      if (const HealthStatus health_status =
              AssessVariantPlan(variant_planner_.PlanOnCurrentBase(state));
          IsStalled(health_status.health) && IsApplied(health_status.health))
        SetFailure(state, health_status);
    }
    if (!RequiresBake()) return;
    plan_.watched_labels.push_back(state.variant.label);
    if (const std::string regression = FindRegression(
            *state.live, GetActiveBake(), observed_, inputs_.now);
        !regression.empty())
      SetFailure(state, {Health::kFailed, regression});
  }

  VariantPlan PlanNextStep(const VariantRolloutState& state) {
    const bool changes_base =
        state.target_base != nullptr && state.target_base != state.current_base;
    if (state.target_base == nullptr || (changes_base && failure_.has_value()))
      return variant_planner_.PlanOnCurrentBase(state);
    if (!state.holds_slot &&
        (available_slots_ <= 0 || (changes_base && batch_capacity_ <= 0))) {
      ++pending_count_;
      return variant_planner_.PlanOnCurrentBase(state);
    }

    // Pods that the update does not replace, as when the variant overrides the
    // changed field, say nothing about the new base.
    const bool qualifies = QualifiesAsHealthGate(state);
    const bool is_health_gate =
        qualifies &&
        (IsOnFailedOrSupersededBase(state) ||
         !variant_planner_.KeepsPodTemplate(state, *state.target_base));
    VariantPlan updated = variant_planner_.PlanOnBase(
        state.variant, *state.target_base,
        is_health_gate ? Fingerprint::kHealthGate : Fingerprint::kStaged);
    const HealthStatus health_status = AssessVariantPlan(updated);
    if (!IsRejected(health_status.health)) {
      ++pending_count_;
      ++updating_count_;
      if (!state.holds_slot) --available_slots_;
      if (changes_base && is_health_gate) --batch_capacity_;
    } else if (changes_base) {
      base_rejected_ = true;
      // If the variant is also Invalid on its current base, the error is not
      // attributed to the new base.
      if (qualifies &&
          (state.current_base == nullptr ||
           AssessVariantPlan(variant_planner_.PlanOnCurrentBase(state))
                   .health != Health::kInvalid))
        SetFailure(state, health_status);
    }
    return updated;
  }

  // Whether no variant update is in progress, and either a variant with
  // replicas is Ready on the latest base, or no variant has replicas and none
  // rejected that base.
  bool IsLatestBaseHealthy() const {
    bool has_ready_variant = false;
    bool has_unhealthy_variant = base_rejected_;
    for (const auto [state, variant_plan] :
         std::views::zip(states_, plan_.variant_plans)) {
      const Health health = AssessVariantPlan(variant_plan).health;
      if (state.holds_slot || health == Health::kPending ||
          (state.live == nullptr && health == Health::kRetrying))
        return false;
      if (state.live != nullptr && state.projection().replicas > 0)
        (state.IsOnBase(latest_base_) && health == Health::kReady
             ? has_ready_variant
             : has_unhealthy_variant) = true;
      has_unhealthy_variant |=
          health == Health::kInvalid && state.current_base == &latest_base_;
    }
    return has_ready_variant || !has_unhealthy_variant;
  }

  void AddBakeRecord(const std::optional<BakeRecord>& bake) {
    if (bake.has_value())
      plan_.records.push_back(
          MakeBakeRecord(inputs_.parent, latest_base_.base_digest(), *bake));
  }

  // Starts or ends a bake if one is due. Returns whether the latest base is now
  // stable.
  bool AdvanceBake() {
    const bool is_rolled_out = pending_count_ == 0 && IsLatestBaseHealthy();
    if (!RequiresBake() || health_gates_.empty()) return is_rolled_out;
    plan_.pod_list_deadline = absl::InfiniteFuture();
    const BakeRecord* bake = GetActiveBake();
    if (bake == nullptr) {
      const bool is_first_batch_done =
          !records_.bake.has_value() && batch_capacity_ <= 0 &&
          updating_count_ == 0 &&
          std::ranges::none_of(states_, &VariantRolloutState::holds_slot);
      if (is_rolled_out || is_first_batch_done)
        AddBakeRecord(StartBake(
            is_rolled_out ? BakeRecord::kLastBatch : BakeRecord::kFirstBatch,
            health_gates_, observed_, inputs_.now));
      return false;
    }
    const absl::Time end_time = bake->start_time + policy_.bake_time;
    plan_.pod_list_deadline = end_time;
    if (!HasBakePassed(end_time, health_gates_, observed_)) return false;
    if (bake->stage == BakeRecord::kLastBatch) return true;
    AddBakeRecord(BakeRecord{BakeRecord::kFirstBatchPassed, inputs_.now});
    return false;
  }

  StableRecord MakeLatestStableRecord() const {
    StableRecord record = {latest_base_.base(), latest_base_.isolate(), 1};
    if (!stable_base_.has_value()) return record;
    record.number += records_.stable->number;
    std::vector<std::string>& digests = record.earlier_digests =
        records_.stable->earlier_digests;
    digests.push_back(stable_base_->base_digest());
    digests.erase(std::ranges::find(digests, latest_base_.base_digest()),
                  digests.end());
    if (digests.size() > kMaxEarlierDigests) digests.erase(digests.begin());
    return record;
  }

  void SummarizeFailure(int64_t updated_count) {
    if (records_.failure.has_value()) {
      plan_.records.push_back(records_.failure->child);
      plan_.requeue_time =
          records_.failure->retry_time.value_or(absl::InfiniteFuture());
    } else {
      FailureRecord record = {*failure_};
      if (failure_->health == Health::kInvalid && updated_count == 0)
        record.retry_time = inputs_.now + kRejectedBaseRetryDelay;
      plan_.records.push_back(MakeFailureRecord(
          inputs_.parent, latest_base_.base_digest(), record));
    }
    plan_.status["state"] =
        variant_planner_.IsRollingBack() ? "RolledBack" : "Halted";
    plan_.health_status = {
        failure_->health,
        absl::StrCat(
            failure_->message,
            policy_.auto_rollback && stable_base_.has_value()
                ? "; updated variants are reverted to the last stable base"
                : "; the rollout is halted",
            ". Change the base, or roll back")};
  }

  std::string DescribeBake() const {
    if (!plan_.watched_labels.empty() && !observed_.pod_list_error.empty())
      return "; cannot list its pods: " + observed_.pod_list_error;
    const BakeRecord* bake = GetActiveBake();
    return bake == nullptr
               ? ""
               : ", and bakes until " +
                     FormatTimestamp(bake->start_time + policy_.bake_time);
  }

  void SummarizeRollout() {
    const bool base_changed = variant_planner_.HasBaseChanged();
    const int64_t updated_count =
        std::ranges::count_if(states_, [&](const VariantRolloutState& state) {
          return state.IsOnBase(latest_base_);
        });
    plan_.status = {{"state", base_changed || pending_count_ > 0 ? "Progressing"
                                                                 : "Complete"},
                    {"reached", updated_count}};
    if (records_.stable.has_value())
      plan_.records.push_back(records_.stable->child);
    if (failure_.has_value()) {
      SummarizeFailure(updated_count);
      return;
    }
    if (records_.bake.has_value())
      plan_.records.push_back(records_.bake->child);
    if (base_changed && AdvanceBake()) {
      plan_.records.push_back(MakeStableRecord(inputs_.parent,
                                               latest_base_.base_digest(),
                                               MakeLatestStableRecord()));
    } else if (base_changed &&
               (stable_base_.has_value() || pending_count_ > 0)) {
      plan_.health_status = {
          Health::kRollingOut,
          absl::StrCat("the new base has reached ", updated_count, " of ",
                       FormatCount(std::ssize(states_), "variant"),
                       DescribeBake())};
    } else if (pending_count_ > 0) {
      plan_.health_status = {
          Health::kRollingOut,
          absl::StrCat("a config change is pending for ",
                       FormatCount(pending_count_, "variant"))};
    }
  }

  const RolloutInputs& inputs_;
  const RolloutPolicy& policy_;
  const ObservedState& observed_;
  const Renderer& latest_base_;
  RolloutRecords records_;
  const std::optional<Renderer> stable_base_;
  const VariantRolloutPlanner variant_planner_;

  std::vector<VariantRolloutState> states_;
  // The Deployments of the health gates that run the latest base.
  std::vector<const LiveChild*> health_gates_;
  // Every variant is updated, and none as a health gate, so those that are
  // Ready take that role for the last bake.
  bool uses_substitute_gates_ = false;
  RolloutPlan plan_;
  // Read from the failure record, or detected by this plan.
  std::optional<HealthStatus> failure_;
  int64_t available_slots_ = 0;
  // How many more health gates may get the latest base before the next bake has
  // passed.
  int64_t batch_capacity_ = std::numeric_limits<int64_t>::max();
  // The variants that this plan updates, and those plus the ones that wait for
  // a slot.
  int64_t updating_count_ = 0;
  int64_t pending_count_ = 0;
  // Updating a variant to the latest base resulted in Invalid or Conflict.
  bool base_rejected_ = false;
};

}  // namespace

RolloutPlan PlanRollout(const RolloutInputs& inputs) {
  const Renderer latest_base(inputs.parent, inputs.pod_owner,
                             inputs.variant_set.base,
                             inputs.variant_set.isolate);
  if (inputs.variant_set.rollout.has_value() && !inputs.observed.preview)
    return RolloutPlanner(inputs, latest_base).Run();
  const VariantRolloutPlanner variant_planner(
      inputs, latest_base, /*stable_base=*/nullptr, /*has_failed=*/false);
  RolloutPlan rollout_plan;
  for (const Variant& variant : inputs.variant_set.variants)
    rollout_plan.variant_plans.push_back(
        variant_planner.PlanOnBase(variant, latest_base));
  return rollout_plan;
}

}  // namespace mutant::planner::mutation
