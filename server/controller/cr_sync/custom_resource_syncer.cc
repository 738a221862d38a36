#include "server/controller/cr_sync/custom_resource_syncer.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "server/controller/cache/custom_resource_projection.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"
#include "server/planner/resource_body.h"
#include "server/service/progress.h"
#include "server/service/revisions.h"
#include "server/service/write/custom_resource_object.h"
#include "server/service/write_backend.h"

namespace mutant::controller {
namespace {

namespace sync_error_reason = service::sync_error_reason;

// A step returns kContinue to run the next step, or a StepResult to end the
// sync, with or without an error.
struct StepResult {
  std::optional<SyncError> sync_error = {};
};
using OptionalStepResult = std::optional<StepResult>;
constexpr std::nullopt_t kContinue = std::nullopt;

class CustomResourceSyncer {
 public:
  CustomResourceSyncer(ReconcileContext& context,
                       CrdInstallationCache& installation_cache,
                       service::SyncState& stored,
                       CustomResourceSyncState& state)
      : context_(context),
        installation_cache_(installation_cache),
        stored_(stored),
        resource_(stored.resource),
        state_(state) {}

  CustomResourceSyncResult Run() {
    cr_ = context_.cr_informer().Get(context_.key.ns, context_.key.name);
    OptionalStepResult result = PropagateDeletionToCluster();
    if (!result) result = PropagateDeletionToStore();
    if (!result) result = RestoreMissingVariants();
    if (!result) result = ImportFromCluster();
    if (!result) result = PushToCluster();
    if (!result && IsLive(cr_) && HasAllVariants()) {
      if (CustomResourcePointer released =
              ReleaseVariantListOwnership(context_, *cr_))
        cr_ = std::move(released);
    }
    if (!result) {
      state_.last_failure.reset();
      state_.backoff.Reset();
    }
    const bool should_reconcile =
        IsLive(cr_) && stored_.FindDeletion(MakeSnapshot(*cr_)) == nullptr &&
        HasAllVariants();
    return {should_reconcile ? cr_ : nullptr,
            result ? std::move(result->sync_error) : std::nullopt};
  }

 private:
  static bool IsLive(const CustomResourcePointer& cr) {
    return cr != nullptr && !cr->terminating;
  }

  bool MatchesStoredResource(const CustomResource& cr) const {
    const std::string& uid = resource_.sync_cursor.cr_uid;
    return uid.empty() ? cr.projection.revision_annotation.incarnation ==
                             resource_.latest.incarnation
                       : cr.uid == uid;
  }

  kube::ResourceSelector MakeNameSelector() const {
    return {context_.kind.type(), context_.key.ns, "",
            "metadata.name=" + context_.key.name};
  }

  service::CustomResourceSnapshot MakeSnapshot(const CustomResource& cr) const {
    const auto& projection = cr.projection;
    return {cr.uid, projection.body, projection.revision_annotation,
            context_.service_context.write_backend.GetRevisionOrigin(
                cr, projection.body, projection.field_manager),
            context_.installation.cluster_id};
  }

  // Deletes the CR if the resource was deleted from the store.
  OptionalStepResult PropagateDeletionToCluster() {
    if (const storage::PendingDeletion* deletion =
            IsLive(cr_) ? stored_.FindDeletion(MakeSnapshot(*cr_)) : nullptr) {
      if (OptionalStepResult blocked = CheckWriteAllowed("delete"))
        return blocked;
      const absl::Status status =
          context_.client()
              .Send(kube::MakeDeleteRequest(context_.kind.type(), *cr_,
                                            deletion->orphan))
              .status();
      if (absl::IsAborted(status)) return HandleWriteConflict();
      if (!status.ok() && !absl::IsNotFound(status))
        return FailWithBackoff("delete", ToSyncError(status));
      context_.cr_informer().AssumeDeleted(*std::exchange(cr_, nullptr));
      if (OptionalStepResult failure =
              CheckStoreWrite(service::RecordDeletionComplete(
                  context_.service_context, context_.key, *deletion)))
        return failure;
    }
    // A deletion without a CR UID is retained: the unconfirmed create that it
    // covers may still take effect.
    for (const storage::PendingDeletion& deletion : stored_.deletions) {
      if (deletion.cr_uid.empty()) continue;
      if (OptionalStepResult failure =
              CheckStoreWrite(service::RecordDeletionComplete(
                  context_.service_context, context_.key, deletion)))
        return failure;
    }
    return kContinue;
  }

  // Deletes the stored resource if its CR was deleted.
  OptionalStepResult PropagateDeletionToStore() {
    const storage::SyncCursor& cursor = resource_.sync_cursor;
    if (service::IsAbsent(resource_) ||
        (cursor.cr_uid.empty() && cursor.sent_revision == 0))
      return kContinue;
    if (IsLive(cr_) && MatchesStoredResource(*cr_)) {
      state_.last_observed_time = context_.Now();
      return kContinue;
    }
    // Whether the CR was observed since the informers last changed state, which
    // proves that it existed in this cluster regardless of the cluster ID.
    bool observed_in_this_cluster =
        state_.last_observed_time > context_.shard.informer_state_change_time();
    if (cursor.cr_uid.empty()) {
      if (cr_ == nullptr && RefetchCustomResource()) return StopAndRequeue();
      const absl::StatusOr<bool> created_then_deleted = WasCreatedThenDeleted();
      if (!created_then_deleted.ok())
        return FailWithBackoff("confirm",
                               ToSyncError(created_then_deleted.status()));
      if (!*created_then_deleted) return kContinue;
      observed_in_this_cluster = true;
    }
    if (OptionalStepResult unconfirmed =
            ConfirmDeletion(observed_in_this_cluster))
      return unconfirmed;

    LogInfo("custom resource deleted",
            {{"resource", absl::StrCat(context_.key)}});
    if (OptionalStepResult failure =
            CheckStoreWrite(service::RecordCustomResourceDeleted(
                context_.service_context, resource_)))
      return failure;
    return StopAndRequeue();
  }

  // A create whose response was lost may have succeeded, and the CR may have
  // been deleted since. Replays the watch history to detect that. If the
  // history has expired, returns false: creating the CR again is safer than
  // dropping an acknowledged write.
  absl::StatusOr<bool> WasCreatedThenDeleted() {
    bool deleted = false;
    const auto on_event = [&](std::string_view type, const Json& json) {
      const CustomResource cr = ParseCustomResource(context_.kind, json);
      if (MatchesStoredResource(cr))
        deleted = type == "DELETED" || cr.terminating;
    };
    const absl::Status status = context_.client().Watch(
        MakeNameSelector(),
        resource_.sync_cursor.resource_version_before_create, on_event,
        /*timeout_seconds=*/1);
    if (status.ok() || absl::IsOutOfRange(status)) return deleted;
    return status;
  }

  // A CR is also absent if its CRD was deleted or this is a different cluster,
  // so the cluster ID is fetched again before the stored resource is deleted.
  OptionalStepResult ConfirmDeletion(bool observed_in_this_cluster) {
    bool exists = false;
    const absl::StatusOr<int64_t> list_result =
        context_.client().List(MakeNameSelector(), [&](const Json& json) {
          const CustomResourcePointer cr =
              context_.cr_informer().AssumeUpdated(json);
          exists = IsLive(cr) && MatchesStoredResource(*cr);
        });
    if (!list_result.ok())
      return FailWithBackoff("confirm", ToSyncError(list_result.status()));
    if (exists)
      return FailWithBackoff("confirm",
                             {sync_error_reason::kRetrying,
                              "waiting for the informer cache to sync"});

    const absl::StatusOr<CrdInstallation> installation =
        installation_cache_.Get(context_.kind, context_.key.ns, context_.Now());
    if (!installation.ok())
      return FailWithBackoff("confirm", ToSyncError(installation.status()));
    if (installation->pause_error.has_value())
      return FailWithBackoff("confirm", *installation->pause_error);
    const std::string& cluster_id = resource_.sync_cursor.cluster_id;
    if (observed_in_this_cluster ||
        (!cluster_id.empty() && cluster_id == installation->cluster_id))
      return kContinue;
    if (!installation_cache_.adopt_cluster()) {
      return FailWithBackoff(
          "confirm",
          MakeClusterMismatchError(
              "the custom resource does not exist, and mutantd cannot "
              "verify that this is the cluster that contained it"));
    }
    if (OptionalStepResult failure =
            CheckStoreWrite(service::UnlinkCustomResources(
                context_.service_context, context_.key.kind, cluster_id)))
      return failure;
    return StopAndRequeue();
  }

  // Whether reconciling `cr_` would prune only variants that were removed
  // deliberately.
  bool HasAllVariants() {
    is_ownership_unknown_ = is_ownership_unknown_ ||
                            !state_.variant_guard.Observe(context_, *cr_).ok();
    if (is_ownership_unknown_)
      context_.RequeueAt(context_.Now() + absl::Seconds(5));
    return !is_ownership_unknown_ &&
           !state_.variant_guard.has_missing_variants();
  }

  // Writes back the variants that an applier overwrote without having listed
  // them.
  OptionalStepResult RestoreMissingVariants() {
    if (!IsLive(cr_)) return kContinue;
    VariantGuard& guard = state_.variant_guard;
    if (const absl::Status status = guard.Observe(context_, *cr_);
        !status.ok()) {
      is_ownership_unknown_ = true;
      return FailWithBackoff("observe", ToSyncError(status));
    }
    if (!guard.has_missing_variants()) return kContinue;
    if (!context_.is_leader()) return StepResult();
    const std::string operation = absl::StrCat("restore ", cr_->generation);
    if (OptionalStepResult blocked = CheckWriteAllowed(operation))
      return blocked;

    auto [request, event] = guard.MakeRestoreRequest(context_, *cr_);
    const absl::StatusOr<kube::ApiResponse> response =
        context_.client().Send(std::move(request));
    if (absl::IsAborted(response.status()) ||
        absl::IsNotFound(response.status()))
      return HandleWriteConflict();
    if (!response.ok())
      return FailWithBackoff(
          operation, ToSyncError(WithContext(
                         "cannot restore the variants that an applier omitted",
                         response.status())));
    cr_ = context_.cr_informer().AssumeUpdated(response->body);
    RecordEvents(context_.client(), context_.kind.type(), *cr_, {event});
    return HasAllVariants() ? kContinue : StopAndRequeue();
  }

  OptionalStepResult ImportFromCluster() {
    if (!IsLive(cr_)) return kContinue;
    const auto& projection = cr_->projection;
    if (!projection.validation_error.ok()) {
      return StepResult{
          SyncError{sync_error_reason::kRefused,
                    absl::StrCat("the custom resource cannot be stored "
                                 "until it is corrected with kubectl: ",
                                 projection.validation_error.message())}};
    }
    const storage::SyncCursor& cursor = resource_.sync_cursor;
    const std::string& cluster_id = context_.installation.cluster_id;
    if (cursor.cr_uid == cr_->uid &&
        (cluster_id.empty() || cursor.cluster_id == cluster_id) &&
        MatchesSyncedRevision(projection))
      return kContinue;

    absl::StatusOr<service::ImportResult> imported =
        service::ImportCustomResource(context_.service_context, stored_,
                                      MakeSnapshot(*cr_));
    if (OptionalStepResult failure = CheckStoreWrite(imported.status()))
      return failure;
    resource_ = std::move(imported->resource);
    state_.last_observed_time = context_.Now();
    if (!imported->conflicts.empty()) {
      context_.events.push_back(
          {true, event_reason::kMergeConflict,
           absl::StrCat(
               "the API and ", projection.field_manager, " both changed ",
               absl::StrJoin(imported->conflicts, ", "),
               "; the overwritten value is in the history, before revision ",
               resource_.latest.number)});
    }
    if (cursor.cr_uid == cr_->uid) return kContinue;
    cr_ = nullptr;  // The resource was concurrently deleted through the API.
    return StopAndRequeue();
  }

  // True if there is nothing to import, which avoids a write transaction.
  bool MatchesSyncedRevision(const CustomResourceProjection& projection) const {
    const storage::SyncCursor& cursor = resource_.sync_cursor;
    if (cursor.synced_revision == resource_.latest.number)
      return projection.body == resource_.latest.body;
    return projection.body == stored_.synced_body &&
           projection.body != resource_.latest.body &&
           (projection.revision_annotation.incarnation !=
                resource_.latest.incarnation ||
            projection.revision_annotation.revision <= cursor.synced_revision);
  }

  OptionalStepResult PushToCluster() {
    if (service::IsAbsent(resource_) ||
        (IsLive(cr_) &&
         resource_.sync_cursor.synced_revision == resource_.latest.number))
      return kContinue;
    if (cr_ != nullptr && cr_->terminating) {
      return StepResult{SyncError{
          sync_error_reason::kRetrying,
          "the previous custom resource with this name is still terminating"}};
    }
    const std::string operation =
        absl::StrCat("push ", resource_.latest.number, " to ",
                     context_.installation.crd_generation);
    if (OptionalStepResult blocked = CheckWriteAllowed(operation))
      return blocked;
    const Json object = MakeDesiredObject();
    if (cr_ != nullptr && planner::IsPaused(cr_->annotations) &&
        planner::IsPaused(
            GetStringMapAt(object, {"metadata", "annotations"}))) {
      return StepResult{
          SyncError{sync_error_reason::kPaused,
                    absl::StrCat("a change is pending until the annotation ",
                                 planner::kPausedAnnotation, " is removed")}};
    }

    // Other errors, such as a full disk, are ignored: the revision annotation
    // on the CR then is the only record of the push.
    if (absl::IsAborted(RecordPushAttempt(resource_.latest.number)))
      return StopAndRequeue();
    const ApiType& type = context_.kind.type();
    kube::ApiRequest request = cr_ == nullptr
                                   ? kube::MakeCreateRequest(type, object)
                                   : kube::MakeUpdateRequest(type, object);
    const absl::Status schema_status =
        service::CheckNoFieldsPruned(context_.client(), context_.kind, request);
    absl::StatusOr<kube::ApiResponse> response =
        schema_status.ok() ? context_.client().Send(std::move(request))
                           : schema_status;
    if (response.ok()) {
      context_.warnings = std::move(response->warnings);
      cr_ = context_.cr_informer().AssumeUpdated(response->body);
      return ImportFromCluster();
    }
    const absl::Status& status = response.status();
    if (absl::IsAlreadyExists(status) || absl::IsAborted(status) ||
        (cr_ != nullptr && absl::IsNotFound(status)))
      return HandleWriteConflict();
    if (kube::IsDefiniteFailure(status))
      RecordPushAttempt(resource_.sync_cursor.sent_revision).IgnoreError();
    if (!absl::IsInvalidArgument(status))
      return FailWithBackoff(operation, ToSyncError(status));
    const bool has_unknown_field =
        absl::StrContains(status.message(), "unknown field");
    return FailWithBackoff(
        operation,
        {sync_error_reason::kRefused,
         absl::StrCat(
             "the API server rejected the custom resource: ", status.message(),
             has_unknown_field ? "; if its CRD is outdated, run: "
                                 "mutantd crds | kubectl apply -f -"
                               : "")});
  }

  absl::Status RecordPushAttempt(int64_t revision) {
    return service::RecordPushAttempt(
        context_.service_context, resource_, revision,
        context_.cr_informer().last_resource_version());
  }

  Json MakeDesiredObject() const {
    Json object = service::BuildCustomResource(
        context_.key, ParseJsonOrNull(resource_.latest.body), cr_.get());
    object["metadata"]["annotations"][planner::kRevisionAnnotation] =
        service::PushedRevision::FromRevision(resource_.latest).Serialize();
    return object;
  }

  // Gets the CR from the API server into the informer cache. Returns whether
  // the cached object now differs from `cr_`.
  bool RefetchCustomResource() {
    const absl::StatusOr<kube::ApiResponse> response =
        context_.client().Send(kube::MakeGetRequest(
            context_.kind.type(), context_.key.ns, context_.key.name));
    if (response.ok()) context_.cr_informer().AssumeUpdated(response->body);
    return context_.cr_informer().Get(context_.key.ns, context_.key.name) !=
           cr_;
  }

  // Handles a write that failed because the cached CR was stale.
  OptionalStepResult HandleWriteConflict() {
    const bool changed = RefetchCustomResource();
    cr_ = nullptr;
    if (changed) return StopAndRequeue();
    return FailWithBackoff("refresh",
                           {sync_error_reason::kRetrying,
                            "the custom resource was modified concurrently; "
                            "waiting for the informer cache to sync"});
  }

  OptionalStepResult StopAndRequeue() {
    context_.RequeueNow();
    return StepResult();
  }

  // Ends the sync if this process is not the leader or `operation` is in
  // backoff.
  OptionalStepResult CheckWriteAllowed(std::string_view operation) {
    if (std::optional<SyncError> leadership_error =
            context_.shard.GetLeadershipError())
      return StepResult{std::move(leadership_error)};
    const auto& last_failure = state_.last_failure;
    if (!last_failure.has_value() || last_failure->operation != operation ||
        last_failure->retry_time <= context_.Now())
      return kContinue;
    context_.RequeueAt(last_failure->retry_time);
    return StepResult{last_failure->sync_error};
  }

  OptionalStepResult FailWithBackoff(std::string_view operation,
                                     SyncError sync_error) {
    state_.last_failure = {std::string(operation), sync_error,
                           context_.Now() + state_.backoff.GetNextDelay()};
    context_.RequeueAt(state_.last_failure->retry_time);
    return StepResult{std::move(sync_error)};
  }

  OptionalStepResult CheckStoreWrite(const absl::Status& status) {
    return status.ok()
               ? kContinue
               : FailWithBackoff("record", {sync_error_reason::kRetrying,
                                            std::string(status.message())});
  }

  ReconcileContext& context_;
  CrdInstallationCache& installation_cache_;
  service::SyncState& stored_;
  storage::Resource& resource_;
  CustomResourceSyncState& state_;
  CustomResourcePointer cr_;
  bool is_ownership_unknown_ = false;
};

}  // namespace

CustomResourceSyncResult SyncCustomResource(
    ReconcileContext& context, CrdInstallationCache& installation_cache,
    service::SyncState& stored, CustomResourceSyncState& state) {
  return CustomResourceSyncer(context, installation_cache, stored, state).Run();
}

}  // namespace mutant::controller
