#include "server/controller/apply/child_applier.h"

#include <algorithm>
#include <cstddef>
#include <deque>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/planner/changes.h"
#include "server/planner/child_object.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"

namespace mutant::controller {
namespace {

using planner::ApplyError;
using planner::Child;
using planner::ChildId;
using planner::ChildSyncState;

// A reconcile starts no write after this time, so that other resources, and
// newer revisions of this one, are not starved.
constexpr absl::Duration kApplyTimeSlice = absl::Milliseconds(500);

struct ChildOperation {
  enum Verb {
    kWrite,
    kDelete,
    // Get the live object, because a write conflicted with the cached state.
    kGet,
    // Restore the labels of an owned child that no longer matches the
    // informer's label selector.
    kRelabel,
    // Record the digest of a Service's spec, to which the API server or a
    // webhook added fields.
    kRecordServiceDigest,
  };

  Verb verb;
  ChildId id;
  // Null for a child that is being pruned.
  const Child* child;
  ChildSyncState sync_state;
  std::optional<kube::ApiRequest> patch_request = {};
};

class ChildApplier {
 public:
  ChildApplier(ReconcileContext& context, const Object& cr,
               const planner::ObservedState& observed,
               ChildApplyStates& apply_states)
      : context_(context),
        cr_(cr),
        observed_(observed),
        apply_states_(apply_states) {}

  ApplyResult Run(const planner::Plan& plan) {
    const planner::Changes changes = ComputeChanges(plan, observed_);
    for (const planner::ChildWrite& write : changes.writes) EnqueueWrite(write);
    for (const planner::ChildDeletion& deletion : changes.deletions)
      EnqueueDeletion(deletion);
    for (const ChildId& id : changes.paused_deletions)
      result_.prune_health.MergeWorst(
          {planner::Health::kPaused,
           absl::StrCat(id, " is pending deletion, but is paused")});
    EraseObsoleteApplyStates(plan);

    const absl::Time deadline = context_.Now() + kApplyTimeSlice;
    size_t started_count = 0;
    const auto next_request = [&]() -> std::optional<kube::ApiRequest> {
      if (started_count == operations_.size() ||
          (started_count > 0 && context_.Now() > deadline) ||
          !context_.is_leader())
        return std::nullopt;
      kube::ApiRequest request = MakeRequest(operations_[started_count]);
      request.request_id = started_count++;
      return request;
    };
    // Response handlers can add operations after `next_request` has returned
    // nullopt.
    for (size_t previous_count = -1;
         std::exchange(previous_count, started_count) != started_count &&
         started_count < operations_.size();) {
      context_.client().SendMany(
          next_request, [&](size_t request_id,
                            const absl::StatusOr<kube::ApiResponse>& response) {
            HandleResponse(operations_[request_id], response);
          });
    }
    result_.attempted |= started_count > 0;
    result_.incomplete |= started_count < operations_.size();
    if (result_.incomplete) context_.RequeueNow();
    return result_;
  }

 private:
  ChildInformer& GetInformer(const ChildOperation& operation) const {
    return context_.shard.child_informer(operation.id.type);
  }

  // If the retry time is in the future, requeues for then and returns true.
  bool RequeueIfBackingOff(const ChildApplyState& apply_state) {
    if (apply_state.retry_time <= context_.Now()) return false;
    context_.RequeueAt(apply_state.retry_time);
    return true;
  }

  // Erases the state of each child that is neither planned nor observed.
  void EraseObsoleteApplyStates(const planner::Plan& plan) {
    std::set<ChildId> obsolete_ids;
    for (const auto& [id, apply_state] : apply_states_) {
      if (!observed_.children.contains(id)) obsolete_ids.insert(id);
    }
    for (const Child& child : plan.children) obsolete_ids.erase(child.id);
    for (const ChildId& id : obsolete_ids) apply_states_.erase(id);
  }

  // Adds an operation, unless the child is in backoff or its name is in use.
  void EnqueueWrite(const planner::ChildWrite& write) {
    const Child& child = *write.child;
    const ChildSyncState& sync_state = write.sync_state;
    ChildOperation operation = {ChildOperation::kWrite, child.id, &child,
                                sync_state};
    const ChildApplyState& apply_state = apply_states_[child.id];
    if (sync_state.apply_error != nullptr && RequeueIfBackingOff(apply_state))
      return;

    const DriftCorrectionLimiter& limiter = apply_state.drift_limiter;
    if (const absl::Time backoff_end_time = limiter.GetNextCorrectionTime();
        apply_state.last_applied_digest == sync_state.digest &&
        backoff_end_time > context_.Now()) {
      RecordApplyError(
          operation, ApplyError::kRepeatedDrift,
          absl::StrCat("drifted repeatedly (", limiter.correction_count(),
                       " corrections); next correction after ",
                       absl::FormatDuration(limiter.GetDelay()),
                       "; metadata.managedFields names the other writer"),
          backoff_end_time);
      if (limiter.IsFirstBackoff())
        context_.events.push_back(
            {true, event_reason::kRepeatedDrift,
             absl::StrCat("another writer repeatedly modifies ", child.id)});
      return;
    }
    if (sync_state.state == ChildSyncState::kMissing) {
      if (const ObjectPointer existing =
              GetInformer(operation).Get(cr_.ns, child.id.name);
          existing != nullptr && existing->controller.uid != cr_.uid) {
        ReportNameConflict(operation, *existing);
        return;
      }
      if (sync_state.apply_error != nullptr &&
          sync_state.apply_error->cause == ApplyError::kOwnershipConflict)
        operation.verb = ChildOperation::kGet;
    }
    operations_.push_back(std::move(operation));
  }

  void EnqueueDeletion(const planner::ChildDeletion& deletion) {
    const auto& [id, live] = deletion;
    const ChildOperation operation = {
        ChildOperation::kDelete,
        id,
        nullptr,
        {ChildSyncState::kOutdated, false, "pruned", nullptr, live}};
    const ChildApplyState& apply_state = apply_states_[id];
    if (apply_state.apply_error.has_value() &&
        apply_state.apply_error->digest == operation.sync_state.digest &&
        RequeueIfBackingOff(apply_state)) {
      RecordPruneError(id, apply_state.apply_error->message);
    } else {
      operations_.push_back(operation);
    }
  }

  kube::ApiRequest MakeRequest(const ChildOperation& operation) const {
    const ApiType& type = operation.id.type;
    switch (operation.verb) {
      case ChildOperation::kDelete:
        return kube::MakeDeleteRequest(type, *operation.sync_state.live);
      case ChildOperation::kGet:
        return kube::MakeGetRequest(type, cr_.ns, operation.id.name);
      case ChildOperation::kRelabel:
      case ChildOperation::kRecordServiceDigest:
        return *operation.patch_request;
      case ChildOperation::kWrite:
        break;
    }
    const Json object = BuildChildObject(
        *operation.child, operation.sync_state,
        observed_.autoscaled.contains(operation.id), context_.kind.type(), cr_);
    return operation.sync_state.live == nullptr
               ? kube::MakeCreateRequest(type, object)
               : kube::MakeUpdateRequest(type, object);
  }

  void HandleResponse(const ChildOperation& operation,
                      const absl::StatusOr<kube::ApiResponse>& response) {
    const absl::Status& status = response.status();
    const planner::LiveChild* live = operation.sync_state.live;
    const bool is_create =
        operation.verb == ChildOperation::kWrite && live == nullptr;
    if (operation.verb == ChildOperation::kDelete
            ? status.ok() || absl::IsNotFound(status)
            : absl::IsNotFound(status) && !is_create) {
      if (live != nullptr) GetInformer(operation).AssumeDeleted(*live);
      apply_states_[operation.id].apply_error.reset();
      result_.incomplete |= operation.child != nullptr;
    } else if (absl::IsAlreadyExists(status) ||
               (absl::IsAborted(status) && !is_create &&
                operation.verb != ChildOperation::kGet)) {
      operations_.push_back({ChildOperation::kGet, operation.id,
                             operation.child, operation.sync_state});
    } else if (absl::IsInvalidArgument(status) &&
               operation.verb == ChildOperation::kWrite) {
      RecordApplyError(
          operation, ApplyError::kRejected, status.message(),
          context_.Now() +
              apply_states_[operation.id].rejection_backoff.GetNextDelay());
    } else if (!status.ok()) {
      RetryWithBackoff(operation, ApplyError::kTransient, status.message());
    } else if (operation.verb == ChildOperation::kGet) {
      HandleGetResponse(operation, response->body);
    } else {
      HandleWriteResponse(operation, *response);
    }
  }

  void HandleWriteResponse(const ChildOperation& operation,
                           const kube::ApiResponse& response) {
    const planner::LiveChildPointer new_object =
        GetInformer(operation).AssumeUpdated(response.body);
    context_.warnings.append_range(response.warnings);
    if (operation.id.type == kServices &&
        operation.verb == ChildOperation::kWrite &&
        new_object->projection.drifted) {
      EnqueueServiceDigest(operation, *new_object, response.body);
      return;
    }
    ChildApplyState& apply_state = apply_states_[operation.id];
    apply_state.apply_error.reset();
    apply_state.backoff.Reset();
    apply_state.rejection_backoff.Reset();
    apply_state.checked_pod_template_hash =
        new_object->projection.pod_template_hash;

    const planner::LiveChild* old_object = operation.sync_state.live;
    const auto& projection = new_object->projection;
    const bool is_same_digest = std::exchange(apply_state.last_applied_digest,
                                              operation.sync_state.digest) ==
                                operation.sync_state.digest;
    // A mutating admission webhook may have changed the owner or the content.
    const bool is_in_sync =
        new_object->controller.uid == cr_.uid &&
        (operation.child->management_policy != Child::kManaged ||
         (projection.digest == operation.sync_state.digest &&
          !projection.drifted));
    result_.incomplete |= !is_in_sync;
    if (old_object != nullptr && old_object->projection.digest.empty() &&
        !is_same_digest) {
      context_.events.push_back(
          {false, event_reason::kAdopted,
           absl::StrCat("adopted ", operation.id, " without recreating it")});
    }
    if (old_object != nullptr)
      WarnOfRevertedReloader(operation.id, *old_object, *new_object);
    if (!is_same_digest &&
        operation.sync_state.state != ChildSyncState::kDrifted &&
        operation.verb != ChildOperation::kRelabel) {
      apply_state.drift_limiter.Reset();
    } else if (old_object == nullptr || !is_in_sync ||
               planner::HasContentChanged(*old_object, *new_object)) {
      RecordDriftCorrection(operation, apply_state);
    }
  }

  void EnqueueServiceDigest(ChildOperation operation, const Object& service,
                            const Json& json) {
    planner::AppliedState applied_state =
        planner::AppliedState::FromObject(service);
    applied_state.service_digest = planner::ComputeServiceDigest(json);
    operation.verb = ChildOperation::kRecordServiceDigest;
    operation.patch_request = kube::MakePatchRequest(
        kServices,
        {{"metadata",
          {{"namespace", service.ns},
           {"name", service.name},
           {"uid", service.uid},
           {"annotations",
            {{planner::kAppliedAnnotation, applied_state.Serialize()}}}}}});
    operations_.push_back(std::move(operation));
  }

  // Reverting Reloader's variable restarts the pods a second time.
  void WarnOfRevertedReloader(const ChildId& id,
                              const planner::LiveChild& old_object,
                              const planner::LiveChild& new_object) {
    for (const std::string& variable :
         old_object.projection.reloader_variables) {
      if (std::ranges::contains(new_object.projection.reloader_variables,
                                variable))
        continue;
      const std::string message = absl::StrCat(
          "Reloader set ", variable.substr(0, variable.find('=')), " in ", id,
          ", and reverting that restarts the pods again; run Reloader with "
          "--reload-strategy=annotations, or use restartOnConfigChange");
      context_.warnings.push_back(message);
      context_.events.push_back({true, event_reason::kDriftCorrected, message});
      return;
    }
  }

  void RecordDriftCorrection(const ChildOperation& operation,
                             ChildApplyState& apply_state) {
    apply_state.drift_limiter.RecordCorrection(context_.Now());
    if (!apply_state.drift_limiter.IsBackingOff()) {
      context_.events.push_back(
          {true, event_reason::kDriftCorrected,
           absl::StrCat(operation.id,
                        " was modified or deleted by "
                        "another writer, and was restored")});
    }
  }

  void HandleGetResponse(const ChildOperation& operation, const Json& json) {
    const Object fetched = ParseObjectMetadata(json);
    const planner::LiveChild* cached = operation.sync_state.live;
    if (fetched.controller.uid != cr_.uid) {
      if (cached != nullptr) GetInformer(operation).AssumeDeleted(*cached);
      if (operation.child != nullptr)
        ReportNameConflict({operation.verb,
                            operation.id,
                            operation.child,
                            {ChildSyncState::kMissing, false,
                             operation.child->digest, nullptr, nullptr}},
                           fetched);
      return;
    }
    if (operation.child != nullptr && cached == nullptr) {
      const StringMap labels =
          GetStringMapAt(operation.child->render(), {"metadata", "labels"});
      if (!std::ranges::includes(fetched.labels, labels)) {
        EnqueueRelabel(operation, fetched, labels);
        return;
      }
    }
    GetInformer(operation).AssumeUpdated(json);
    // If the cache ignored the object, a newer watch event is pending.
    if (GetInformer(operation).Get(cr_.ns, operation.id.name).get() == cached) {
      RetryWithBackoff(operation, ApplyError::kTransient,
                       "modified concurrently by another writer");
    } else {
      result_.incomplete = true;
    }
  }

  void EnqueueRelabel(const ChildOperation& operation, const Object& fetched,
                      const StringMap& labels) {
    if (planner::IsPaused(fetched.annotations)) {
      RetryWithBackoff(operation, ApplyError::kOwnershipConflict,
                       "is paused and lacks the mutantd labels");
      return;
    }
    Json patch = {{"metadata", MakePreconditionMetadata(fetched)}};
    patch["metadata"]["labels"] = labels;
    operations_.push_back({ChildOperation::kRelabel, operation.id,
                           operation.child, operation.sync_state,
                           kube::MakePatchRequest(operation.id.type, patch)});
  }

  // Records that `existing`, which `cr_` does not control, has the child's
  // name. `existing` is not modified.
  void ReportNameConflict(const ChildOperation& operation,
                          const Object& existing) {
    const ControllerReference& owner = existing.controller;
    if (existing.terminating ||
        (owner.kind == context_.key.kind && owner.name == cr_.name)) {
      RetryWithBackoff(operation, ApplyError::kTransient,
                       absl::StrCat("waiting for the previous ", operation.id,
                                    " to be deleted"));
    } else {
      RetryWithBackoff(
          operation, ApplyError::kOwnershipConflict,
          absl::StrCat(
              operation.id, " already exists and ",
              owner.kind.empty()
                  ? "has no owner"
                  : absl::StrCat("is owned by ", owner.kind, " ", owner.name),
              "; it was not modified; delete it or use a different name"));
    }
  }

  void RetryWithBackoff(const ChildOperation& operation,
                        ApplyError::Cause cause, std::string_view message) {
    absl::Duration delay = apply_states_[operation.id].backoff.GetNextDelay();
    // Rechecking a name conflict costs only a GET, so the delay is shorter.
    if (cause == ApplyError::kOwnershipConflict)
      delay = std::min(delay, absl::Seconds(10));
    RecordApplyError(operation, cause, message, context_.Now() + delay);
    if (operation.child == nullptr) RecordPruneError(operation.id, message);
  }

  void RecordApplyError(const ChildOperation& operation,
                        ApplyError::Cause cause, std::string_view message,
                        absl::Time retry_time) {
    ChildApplyState& apply_state = apply_states_[operation.id];
    apply_state.apply_error = {cause, operation.sync_state.digest,
                               std::string(message)};
    apply_state.apply_error_uid = operation.sync_state.live == nullptr
                                      ? ""
                                      : operation.sync_state.live->uid;
    apply_state.retry_time = retry_time;
    context_.RequeueAt(retry_time);
    result_.attempted = true;
  }

  void RecordPruneError(const ChildId& id, std::string_view message) {
    result_.prune_health.MergeWorst(
        {planner::Health::kRetrying,
         absl::StrCat("cannot delete ", id, ": ", message)});
  }

  ReconcileContext& context_;
  const Object& cr_;
  const planner::ObservedState& observed_;
  ChildApplyStates& apply_states_;
  // A deque, because references must stay valid while handlers append to it.
  std::deque<ChildOperation> operations_;
  ApplyResult result_;
};

}  // namespace

ApplyResult ApplyChildren(ReconcileContext& context, const Object& cr,
                          const planner::Plan& plan,
                          const planner::ObservedState& observed,
                          ChildApplyStates& apply_states) {
  return ChildApplier(context, cr, observed, apply_states).Run(plan);
}

}  // namespace mutant::controller
