#include "server/service/write/replicated_write_backend.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "kubernetes/api/object.h"
#include "kubernetes/client/client.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "server/planner/kind.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"
#include "server/planner/resource_body.h"
#include "server/service/change_notifier.h"
#include "server/service/errors.h"
#include "server/service/ownership/ownership_tracker.h"
#include "server/service/resource_transaction.h"
#include "server/service/retry.h"
#include "server/service/service_context.h"
#include "server/service/write/custom_resource_object.h"
#include "server/service/write/idempotency.h"
#include "server/service/write/keyed_mutex.h"
#include "server/service/write/write_log.h"
#include "server/service/write_backend.h"
#include "storage/records.h"
#include "storage/snapshot.h"
#include "storage/store.h"
#include "storage/transaction.h"

namespace mutant::service {
namespace {

constexpr absl::Duration kRequestTimeout = absl::Seconds(10);
constexpr absl::Duration kReplicationTimeout = absl::Seconds(2);
// The API server's limit on the annotations of one object.
constexpr size_t kMaxAnnotationBytes = size_t{256} << 10;

// A custom resource as read from the API server. `cr.uid` is empty if it does
// not exist.
struct LiveResource {
  Object cr = {};
  std::string body = {};
  WriteLog log = {};
  VariantListWriters writers = {};

  static LiveResource FromJson(const planner::Kind& kind, const Json& json) {
    LiveResource live = {ParseObjectMetadata(json),
                         PrintJson(planner::ExtractBody(json))};
    live.log = WriteLog::FromCustomResource(live.cr);
    live.writers = VariantListWriters::FromCustomResource(kind, json);
    return live;
  }
  bool exists() const { return !cr.uid.empty() && !cr.terminating; }
};

absl::StatusOr<LiveResource> FetchLiveResource(const ServiceContext& context,
                                               const Key& key,
                                               absl::Duration timeout) {
  kube::ApiRequest request =
      kube::MakeGetRequest(GetKind(key).type(), key.ns, key.name);
  request.timeout = timeout;
  const absl::StatusOr<kube::ApiResponse> reply =
      context.cluster->Send(std::move(request));
  if (absl::IsNotFound(reply.status())) return LiveResource();
  RETURN_IF_ERROR(reply.status());
  return LiveResource::FromJson(GetKind(key), reply->body);
}

// Returns the stored resource once it matches `live` or a later revision, or
// after kReplicationTimeout.
storage::Resource WaitForStoreUpdate(const ServiceContext& context,
                                     const Key& key, const LiveResource& live,
                                     const std::string& deleted_uid = "") {
  ChangeNotifier notifier(context, key);
  const CallContext call_context = {absl::Now() + kReplicationTimeout};
  while (true) {
    storage::Resource stored = context.store.Get(key)
                                   .value_or(std::nullopt)
                                   .value_or(storage::Resource{key});
    const std::string& uid = stored.sync_cursor.cr_uid;
    const bool is_up_to_date =
        live.exists()
            ? uid == live.cr.uid &&
                  (stored.latest.body == live.body ||
                   stored.latest.number > live.log.ComputeRevision(live.cr))
            : uid.empty() || (!deleted_uid.empty() && uid != deleted_uid);
    if (is_up_to_date || !notifier.Wait(call_context).ok()) return stored;
  }
}

// Gives the leader time to retry, so that a wait does not end at the earlier
// rejection.
void WaitForRetry(const ServiceContext& context, const Key& key) {
  ChangeNotifier notifier(context, key);
  const CallContext call_context = {absl::Now() + kReplicationTimeout};
  while (true) {
    const std::optional<storage::Resource> stored =
        context.store.Get(key).value_or(std::nullopt);
    if (!stored.has_value() ||
        !IsRejectedByCluster(
            ComputeProgress(context, *stored, stored->latest.number)) ||
        !notifier.Wait(call_context).ok())
      return;
  }
}

// Reads custom resources from the API server and buffers the writes to them.
class ClusterResourceTransaction final : public ResourceTransaction {
 public:
  struct PendingWrite {
    LiveResource live;
    // The new body, or null if the body is unchanged.
    Json body = {};
    std::string action = {};
    // Has a value if the resource is to be deleted.
    std::optional<bool> orphan = {};
    bool requests_retry = false;
  };

  ClusterResourceTransaction(const ServiceContext& context,
                             const WriteOptions& options)
      : ResourceTransaction(context, options),
        context_(context),
        idempotency_key_(options.ComputeIdempotencyKey()) {}

  absl::Status Read(
      absl::FunctionRef<void(const storage::Snapshot&)> read) override {
    return context_.store.Read(read);
  }
  bool IsAlreadyCommitted(const Key& key) const override {
    return pending_writes_.contains(key) &&
           pending_writes_.at(key)
               .live.log.FindRecord(idempotency_key_)
               .has_value();
  }
  const PendingWrite& GetPendingWrite(const Key& key) const {
    return pending_writes_.at(key);
  }

 private:
  // Missing variants are written back first. Otherwise the removal of one would
  // leave the list unchanged, and the leader would restore it.
  absl::StatusOr<LiveResource> FetchWithAllVariants(const Key& key) const {
    while (true) {
      absl::StatusOr<LiveResource> live =
          FetchLiveResource(context_, key, kRequestTimeout);
      if (!live.ok())
        return WrapClusterError(absl::StrCat("cannot read ", key),
                                live.status());
      if (!live->exists()) return live;
      ASSIGN_OR_RETURN(
          const std::string body,
          RestoreMissingVariants(context_, key,
                                 {live->cr, live->body, live->writers}));
      if (body == live->body) return live;
      const absl::StatusOr<kube::ApiResponse> response =
          context_.cluster->Send(kube::MakeUpdateRequest(
              GetKind(key).type(),
              BuildCustomResource(key, ParseJsonOrNull(body), &live->cr)));
      if (response.ok())
        return LiveResource::FromJson(GetKind(key), response->body);
      if (!absl::IsAborted(response.status()))
        return WrapClusterError(
            absl::StrCat("cannot restore the variants of ", key),
            response.status());
    }
  }

  absl::StatusOr<storage::Resource> LoadResource(const Key& key) override {
    RETURN_IF_ERROR(context_.scope.CheckContains(key));
    ASSIGN_OR_RETURN(LiveResource fetched, FetchWithAllVariants(key));
    const LiveResource& live =
        (pending_writes_[key] = {std::move(fetched)}).live;
    storage::Resource resource = {key};
    RETURN_IF_ERROR(Read([&](const storage::Snapshot& snapshot) {
      resource = snapshot.GetIncludingDeleted(key).value_or(resource);
    }));
    if (resource.sync_cursor.cr_uid != live.cr.uid) resource.sync_report = {};
    resource.deleted = !live.exists();
    resource.sync_cursor.cr_uid = live.exists() ? live.cr.uid : "";
    if (!live.exists()) return resource;
    resource.latest.number = std::max(
        resource.latest.number + (resource.latest.body == live.body ? 0 : 1),
        live.log.ComputeRevision(live.cr));
    resource.latest.body = live.body;
    return resource;
  }

  absl::Status WriteRevision(LoadedResource& loaded, const Json& body,
                             storage::Revision revision) override {
    storage::Resource& resource = loaded.resource;
    if (planner::IsPaused(GetStringMapAt(loaded.body, {"annotations"})) &&
        planner::IsPaused(GetStringMapAt(body, {"annotations"})))
      return MakeResourcePausedError(resource.key);
    PendingWrite& pending_write = pending_writes_.at(resource.key);
    pending_write.body = body;
    pending_write.action = revision.action;
    revision.number = resource.latest.number + 1;
    resource.latest = std::move(revision);
    resource.deleted = false;
    return absl::OkStatus();
  }

  void RequestRetry(LoadedResource& loaded) override {
    PendingWrite& pending_write = pending_writes_.at(loaded.resource.key);
    pending_write.body = loaded.body;
    pending_write.requests_retry = true;
  }

  void RemoveResource(storage::Resource& resource,
                      const std::string& /*author*/, bool orphan) override {
    pending_writes_.at(resource.key).orphan = orphan;
  }

  const ServiceContext& context_;
  const std::string idempotency_key_;
  std::map<Key, PendingWrite> pending_writes_;
};

absl::StatusOr<kube::ApiRequest> BuildWriteRequest(
    const ServiceContext& context, const WriteOptions& options,
    const ClusterResourceTransaction::PendingWrite& pending_write,
    const ResourceChange& change) {
  const planner::Kind& kind = GetKind(change.key);
  const LiveResource& live = pending_write.live;
  if (pending_write.orphan.has_value())
    return kube::MakeDeleteRequest(kind.type(), live.cr, *pending_write.orphan);
  WriteLog log = live.exists() ? live.log : WriteLog();
  const bool same_spec =
      live.exists() && GetValueAt(ParseJsonOrNull(live.body), {"spec"}) ==
                           GetValueAt(pending_write.body, {"spec"});
  log.revision = change.revision;
  log.generation =
      (live.exists() ? live.cr.generation : 0) + (same_spec ? 0 : 1);
  log.body_digest = ComputeShortDigest({PrintJson(pending_write.body)});
  log.author = options.author.name;
  log.action = pending_write.action;
  if (!options.ComputeIdempotencyKey().empty())
    log.AddRecord(WriteLog::IdempotencyRecord::Create(
        options.ComputeIdempotencyKey(), options.request_digest, change.outcome,
        live.exists() ? change.etag : ""));
  Json object = BuildCustomResource(change.key, pending_write.body,
                                    live.exists() ? &live.cr : nullptr);
  Json& annotations = object["metadata"]["annotations"];
  if (pending_write.requests_retry)
    annotations[planner::kRetryAnnotation] = GenerateRandomHex(4);
  annotations[planner::kWriteLogAnnotation] = "";
  size_t available_bytes = kMaxAnnotationBytes;
  for (const auto& [key, value] : GetStringMapAt(annotations, {}))
    available_bytes -= std::min(available_bytes, key.size() + value.size());
  annotations[planner::kWriteLogAnnotation] = log.Serialize(available_bytes);
  const kube::ApiRequest request =
      live.exists() ? kube::MakeUpdateRequest(kind.type(), object)
                    : kube::MakeCreateRequest(kind.type(), object);
  RETURN_IF_ERROR(CheckNoFieldsPruned(*context.cluster, kind, request));
  return request;
}

// Writes one change, unless an idempotency record shows that it is committed.
// Returns the resulting custom resource, or nullopt on a conflict.
absl::StatusOr<std::optional<LiveResource>> CompareAndSwap(
    const ServiceContext& context, const WriteOptions& options,
    const ClusterResourceTransaction::PendingWrite& pending_write,
    ResourceChange& change) {
  if (const std::optional<WriteLog::IdempotencyRecord> record =
          pending_write.live.log.FindRecord(options.ComputeIdempotencyKey())) {
    if (!record->MatchesRequest(options.request_digest))
      return MakeReusedRequestIdError();
    change.outcome = static_cast<ResourceChange::Outcome>(std::clamp<int64_t>(
        record->outcome, ResourceChange::kCreated, ResourceChange::kDeleted));
    change.etag = record->etag.empty() ? ComputeEtag(pending_write.live.cr.uid,
                                                     pending_write.live.body)
                                       : record->etag;
    return pending_write.live;
  }
  if (pending_write.body.is_null() && !pending_write.orphan.has_value())
    return pending_write.live;
  RETURN_IF_ERROR(options.call_context.CheckActive());
  absl::StatusOr<kube::ApiRequest> request =
      BuildWriteRequest(context, options, pending_write, change);
  if (request.ok()) request->timeout = kRequestTimeout;
  const absl::StatusOr<kube::ApiResponse> reply =
      request.ok() ? context.cluster->Send(*std::move(request))
                   : request.status();
  const absl::Status& status = reply.status();
  if (absl::IsAborted(status) || absl::IsAlreadyExists(status) ||
      (absl::IsNotFound(status) && pending_write.live.exists()))
    return std::nullopt;
  if (!status.ok())
    return WrapClusterError(absl::StrCat("cannot write ", change.key), status);
  if (pending_write.orphan.has_value()) return LiveResource();
  LiveResource after = LiveResource::FromJson(GetKind(change.key), reply->body);
  change.etag = ComputeEtag(after.cr.uid, after.body);
  return after;
}

// Sets the incarnation and revision of `change` to those in this replica's
// store, which waits and reads use.
void ResolveLocalRevision(const ServiceContext& context,
                          const WriteOptions& options,
                          const LiveResource& before, const LiveResource& after,
                          ResourceChange& change) {
  if (change.detail.contains("apiVersion")) change.detail = nullptr;
  if (!options.wait_for_replication) return;
  if (GetValueOrEmpty(after.cr.annotations, planner::kRetryAnnotation) !=
          GetValueOrEmpty(before.cr.annotations, planner::kRetryAnnotation) &&
      after.exists())
    WaitForRetry(context, change.key);
  const storage::Resource stored =
      WaitForStoreUpdate(context, change.key, after, before.cr.uid);
  if (!after.exists()) return;
  const bool linked = stored.sync_cursor.cr_uid == after.cr.uid;
  change.incarnation = linked ? stored.latest.incarnation : after.cr.uid;
  change.revision = linked && stored.latest.body == after.body
                        ? stored.latest.number
                        : after.log.ComputeRevision(after.cr);
}

struct CompletedWrite {
  LiveResource before;
  LiveResource after;
  ResourceChange change;
};

// Commits the elements of `changes` that `completed` lacks, in order, until one
// conflicts.
absl::StatusOr<AttemptResult> CommitRemainingChanges(
    const ServiceContext& context, const WriteOptions& options,
    const ClusterResourceTransaction& transaction,
    std::vector<ResourceChange>& changes,
    std::vector<CompletedWrite>& completed) {
  while (completed.size() < changes.size()) {
    ResourceChange& change = changes[completed.size()];
    const ClusterResourceTransaction::PendingWrite& pending_write =
        transaction.GetPendingWrite(change.key);
    absl::StatusOr<std::optional<LiveResource>> after =
        CompareAndSwap(context, options, pending_write, change);
    if (!after.ok())
      return InDocument(
          completed.empty()
              ? after.status()
              : WithContext(absl::StrCat("after writing ",
                                         FormatCount(std::ssize(completed),
                                                     "earlier document")),
                            after.status()),
          static_cast<int>(completed.size()));
    if (!after->has_value()) return AttemptResult::kConflict;
    completed.push_back({pending_write.live, **std::move(after), change});
  }
  return AttemptResult::kDone;
}

absl::StatusOr<std::vector<ResourceChange>> CommitToCluster(
    const ServiceContext& context, const WriteOptions& options,
    WriteFunction write) {
  std::vector<ResourceChange> changes;
  std::vector<CompletedWrite> completed;
  const auto attempt = [&]() -> absl::StatusOr<AttemptResult> {
    ClusterResourceTransaction transaction(context, options);
    // A retry must skip the etag check for resources that this call has
    // written. Without a request ID, no idempotency record shows that.
    for (const CompletedWrite& completed_write : completed)
      transaction.SkipEtagCheck(completed_write.change.key);
    ASSIGN_OR_RETURN(changes, write(transaction));
    if (options.validate_only) return AttemptResult::kDone;
    return CommitRemainingChanges(context, options, transaction, changes,
                                  completed);
  };
  ASSIGN_OR_RETURN(
      const AttemptResult result,
      RetryOnConflict(context, /*max_delay=*/absl::Milliseconds(100), attempt));
  if (result == AttemptResult::kConflict)
    return absl::AbortedError(
        absl::StrCat(changes[completed.size()].key,
                     " had repeated write conflicts, or is still terminating; "
                     "retry the request"));
  for (auto&& [change, completed_write] : std::views::zip(changes, completed)) {
    change = std::move(completed_write.change);
    ResolveLocalRevision(context, options, completed_write.before,
                         completed_write.after, change);
  }
  return changes;
}

}  // namespace

absl::StatusOr<std::vector<ResourceChange>> ReplicatedWriteBackend::Commit(
    const ServiceContext& context, const WriteOptions& options,
    const Key* only_key, WriteFunction write) {
  std::optional<KeyedMutex::Lock> lock;
  if (only_key != nullptr &&
      !lock.emplace(write_mutex_, *only_key, kRequestTimeout).owns_lock())
    return absl::UnavailableError(absl::StrCat(
        "timed out waiting for earlier writes to ", *only_key, " to complete"));
  const std::string idempotency_key = options.ComputeIdempotencyKey();
  if (idempotency_key.empty()) return CommitToCluster(context, options, write);

  // The record in the local store covers what the records on the custom
  // resource cannot: deletes, and retries after their eviction.
  std::optional<storage::IdempotencyRecord> record;
  RETURN_IF_ERROR(context.store.Read([&](const storage::Snapshot& snapshot) {
    record = snapshot.GetIdempotencyRecord(idempotency_key);
  }));
  if (record.has_value()) return ReplayChanges(*record, options);
  ASSIGN_OR_RETURN(std::vector<ResourceChange> changes,
                   CommitToCluster(context, options, write));
  const auto store_record = [&](storage::Transaction& transaction) {
    if (!transaction.GetIdempotencyRecord(idempotency_key).has_value())
      transaction.PutIdempotencyRecord(idempotency_key,
                                       MakeIdempotencyRecord(options, changes),
                                       context.Now());
    return absl::OkStatus();
  };
  context.store.Write(storage::Durability::kNoFsync, store_record)
      .IgnoreError();
  return changes;
}

void ReplicatedWriteBackend::WaitForReplication(const ServiceContext& context,
                                                const Key& key) const {
  if (!context.scope.CheckContains(key).ok()) return;
  if (const absl::StatusOr<LiveResource> live =
          FetchLiveResource(context, key, kReplicationTimeout);
      live.ok())
    WaitForStoreUpdate(context, key, *live);
}

RevisionOrigin ReplicatedWriteBackend::GetRevisionOrigin(
    const Object& cr, std::string_view body,
    const std::string& field_manager) const {
  const WriteLog log = WriteLog::FromCustomResource(cr);
  if (log.body_digest != ComputeShortDigest({body}))
    return {.author = field_manager,
            .revision_number = log.ComputeRevision(cr)};
  return {log.author, log.action, log.ComputeRevision(cr)};
}

}  // namespace mutant::service
