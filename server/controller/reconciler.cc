#include "server/controller/reconciler.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "manifest/json/json.h"
#include "manifest/resource_status.h"
#include "server/controller/apply/pause_restorer.h"
#include "server/controller/cache/custom_resource_projection.h"
#include "server/service/git_ownership.h"

namespace mutant::controller {
namespace {

constexpr size_t kMaxWarnings = 20;

ResourceStatus ParseStatusText(std::string_view text) {
  return ResourceStatus::ParseWithoutVariants(ParseJsonOrNull(text));
}

bool IsStatusCurrent(const ResourceStatus& status, const CustomResource& cr) {
  return status.observed_generation == cr.generation &&
         !status.conditions.empty();
}

// Resets all state if the CR's UID changed. If its generation changed, resets
// the pod diagnoses and warnings, which apply to one generation.
void ResetStaleState(const CustomResource& cr,
                     const ResourceStatus& previous_status,
                     ReconcilerState& state) {
  if (state.cr_uid != cr.uid) {
    state = {};
    state.cr_uid = cr.uid;
  }
  if (std::exchange(state.generation, cr.generation) == cr.generation) return;
  state.pod_inspector = {};
  state.warnings.clear();
  if (IsStatusCurrent(previous_status, cr))
    state.warnings.insert_range(previous_status.warnings);
}

std::optional<std::vector<planner::LiveChildPointer>> FindNamesakeDeployments(
    const ReconcileContext& context) {
  const planner::Kind* other_kind =
      context.service_context.scope.FindOtherVariantKind(context.kind);
  const CustomResourcePointer namesake =
      other_kind == nullptr ? nullptr
                            : context.shard.cr_informer(*other_kind)
                                  .Get(context.key.ns, context.key.name);
  if (namesake == nullptr) return std::nullopt;
  return context.shard.child_informer(kDeployments)
      .ListByIndex(namesake->ns, namesake->uid);
}

void ScanStoredSpecs(const ReconcileContext& context,
                     absl::FunctionRef<bool(const Json&)> visit) {
  context.service_context.store
      .Read([&](const storage::Snapshot& snapshot) {
        snapshot.ScanRevisions(context.key, std::numeric_limits<int64_t>::max(),
                               [&](const storage::Revision& revision) {
                                 return visit(GetValueAt(
                                     ParseJsonOrNull(revision.body), {"spec"}));
                               });
      })
      .IgnoreError();
}

// Computes plans during one reconcile, each from the current informer caches.
class Planner {
 public:
  Planner(ReconcileContext& context, const CustomResource& cr,
          VariantGuard& variant_guard, ReconcilerState& state)
      : context_(context),
        cr_(cr),
        variant_guard_(variant_guard),
        state_(state) {
    const auto& projection = cr.projection;
    Json body = ParseJsonOrNull(projection.body);
    const bool git_owns_variants = service::AreVariantsManagedByGit(
        body, context.service_context.git_tracking_label);
    parent_ = {cr.ns,
               cr.name,
               std::move(body["spec"]),
               cr.uid,
               context.kind.traits().stores_state_in_status
                   ? ParseJsonOrNull(projection.status)
                   : Json(),
               git_owns_variants};
  }

  // Returns whether the plan is valid. An invalid plan contains only a status
  // that reports the error, and must not be applied.
  bool ComputePlan() {
    observed_ = ObserveChildren(context_, cr_, state_.children);
    state_.pod_inspector.FillObservedState(observed_);
    observed_.retry_requested = context_.retry_requested;
    observed_.task_results = context_.task_runner.GetTaskResults(context_.key);
    observed_.namesake_deployments = FindNamesakeDeployments(context_);
    observed_.scan_history =
        std::bind_front(ScanStoredSpecs, std::cref(context_));
    absl::Status cache_sync_status;
    observed_.query_objects = [&](const planner::ObjectQuery& query) {
      auto objects = context_.shard.dependency_tracker().LookUpObjects(
          context_.key, query);
      initial_sync_pending_ |= !objects.has_value();
      if (objects.has_value()) cache_sync_status.Update(objects->status());
      return objects.has_value() && objects->ok()
                 ? **std::move(objects)
                 : std::vector<ObjectPointer>();
    };
    const absl::Status& validation_error = cr_.projection.validation_error;
    absl::StatusOr<planner::Plan> new_plan =
        validation_error.ok()
            ? context_.kind.MakePlan(parent_, observed_, context_.Now())
            : validation_error;
    observed_.query_objects = nullptr;
    if (new_plan.ok() && cache_sync_status.ok() && !initial_sync_pending_) {
      plan_ = *std::move(new_plan);
      variant_guard_.AddRecordToPlan(context_, parent_, observed_, plan_);
      return true;
    }
    plan_ = {.health_status = {
                 cache_sync_status.ok() ? planner::Health::kInvalid
                                        : planner::Health::kRetrying,
                 std::string((cache_sync_status.ok() ? new_plan.status()
                                                     : cache_sync_status)
                                 .message())}};
    // Preserve the other status fields, which may be stored nowhere else.
    plan_.status = parent_.status.is_object()
                       ? parent_.status
                       : context_.kind.traits().default_status;
    for (const char* field : {"conditions", "message"})
      plan_.status.erase(field);
    return false;
  }

  planner::Plan& plan() { return plan_; }
  const planner::ObservedState& observed() const { return observed_; }
  // Whether the plan read an informer whose initial list has not finished. The
  // key is enqueued again when it finishes.
  bool initial_sync_pending() const { return initial_sync_pending_; }

 private:
  ReconcileContext& context_;
  const CustomResource& cr_;
  VariantGuard& variant_guard_;
  ReconcilerState& state_;
  planner::ParentResource parent_;
  planner::ObservedState observed_;
  planner::Plan plan_;
  bool initial_sync_pending_ = false;
};

// Returns the plan as recomputed after applying it, or nullopt if another
// reconcile is required.
std::optional<planner::Plan> PlanAndApply(ReconcileContext& context,
                                          const CustomResource& cr,
                                          bool is_resumed,
                                          VariantGuard& variant_guard,
                                          ReconcilerState& state) {
  const absl::Status pause_status =
      context.is_leader() ? RestorePauses(context, cr, state.children)
                          : absl::OkStatus();
  if (absl::IsAborted(pause_status)) {
    context.RequeueAt(context.Now() + absl::Milliseconds(100));
    return std::nullopt;
  }
  Planner planner(context, cr, variant_guard, state);
  planner::Plan& plan = planner.plan();
  bool is_plan_valid = planner.ComputePlan();
  // Inspect pods first, because the plan may persist why a rollout failed.
  if (is_plan_valid &&
      state.pod_inspector.InspectPods(
          context, plan, is_resumed || IsStalled(plan.health_status.health)))
    is_plan_valid = planner.ComputePlan();
  ApplyResult apply_result;
  if (!pause_status.ok()) {
    is_plan_valid = false;
    plan.health_status.MergeWorst(
        {planner::Health::kRetrying,
         absl::StrCat(
             "cannot check or restore the pause of a rolled back Deployment: ",
             pause_status.message())});
    context.RequeueAt(context.Now() + absl::Seconds(10));
  }
  if (is_plan_valid && context.is_leader()) {
    apply_result =
        ApplyChildren(context, cr, plan, planner.observed(), state.children);
    if (apply_result.incomplete) return std::nullopt;
    if (apply_result.attempted) {
      is_plan_valid = planner.ComputePlan();
      // The writes may have unblocked the plan's next step.
      context.RequeueAt(context.Now() + absl::Milliseconds(100));
    }
  }
  if (planner.initial_sync_pending()) return std::nullopt;

  const bool should_execute =
      is_plan_valid && context.is_leader() && !planner.observed().paused;
  context.task_runner.SubmitTasks(
      context.key,
      should_execute ? plan.async_tasks : std::vector<planner::AsyncTask>());
  if (should_execute) {
    if (state.patch_executor.Run(context, plan)) return std::nullopt;
    plan.health_status.MergeWorst(state.patch_executor.health());
  }
  plan.health_status.MergeWorst(apply_result.prune_health);
  context.RequeueAt(plan.requeue_time);
  return std::move(plan);
}

}  // namespace

std::optional<std::string> Reconcile(ReconcileContext& context,
                                     const CustomResource& cr,
                                     const std::string& stored_status_json,
                                     VariantGuard& variant_guard,
                                     ReconcilerState& state) {
  const auto& projection = cr.projection;
  const std::string& previous_status_json =
      stored_status_json.empty() ? projection.status : stored_status_json;
  const ResourceStatus previous_status = ParseStatusText(previous_status_json);
  // After a restart, inspect pods immediately, so that the status does not lose
  // the diagnoses that it already reports.
  const bool is_resumed =
      state.cr_uid != cr.uid && IsStatusCurrent(previous_status, cr);
  ResetStaleState(cr, previous_status, state);
  if (context.retry_requested) {
    for (auto& [id, apply_state] : state.children)
      apply_state.apply_error.reset();
    state.patch_executor = {};
  }
  if (context.is_leader()) {
    state.removal_detector.Initialize(previous_status_json);
  } else {
    state.removal_detector = {};
    variant_guard.TakeRemovalAuthors();
    context.task_runner.SubmitTasks(context.key, {});
    if (IsStatusCurrent(ParseStatusText(projection.status), cr))
      return projection.status;
  }
  std::optional<planner::Plan> plan =
      PlanAndApply(context, cr, is_resumed, variant_guard, state);
  for (const std::string& warning : context.warnings) {
    if (state.warnings.size() < kMaxWarnings)
      state.warnings.insert(TruncateString(warning, 1000));
  }
  if (!plan.has_value()) return std::nullopt;

  // The plan's warnings last only as long as their cause.
  std::set<std::string> warnings = state.warnings;
  for (const std::string& warning : plan->warnings) {
    state.warnings.erase(warning);
    if (warnings.size() < kMaxWarnings)
      warnings.insert(TruncateString(warning, 1000));
  }
  SetOrErase(plan->status, "warnings", warnings);
  if (context.is_leader())
    state.removal_detector.AddEvents(context, cr, plan->status, [&] {
      return variant_guard.TakeRemovalAuthors();
    });
  const Json status = BuildStatus(std::move(plan->status), plan->health_status,
                                  cr, previous_status, context.Now());
  if (std::optional<Event> transition_event = MakeTransitionEvent(
          previous_status, ResourceStatus::ParseWithoutVariants(status)))
    context.events.push_back(*std::move(transition_event));
  std::string status_json = PrintJson(status);
  if (context.is_leader() && !plan->skip_status_update)
    WriteStatus(context, cr, status_json, state.status_writer);
  return status_json;
}

}  // namespace mutant::controller
