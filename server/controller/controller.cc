#include "server/controller/controller.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "manifest/json/json.h"
#include "server/controller/cache/custom_resource_projection.h"
#include "server/controller/status/event_recorder.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"
#include "server/service/progress.h"
#include "server/service/revisions.h"

namespace mutant::controller {
namespace {

constexpr int kMaxConcurrentReconciles = 4;
constexpr int kMaxWorkerThreads = 32;
// A fallback for missed events. Reconciling an in-sync resource writes nothing.
constexpr absl::Duration kResyncPeriod = absl::Minutes(5);
constexpr absl::Duration kErrorRequeueDelay = absl::Seconds(2);

// Returns a value that changes when a user applies the resource: through this
// replica's API, through another's, or in the cluster.
std::string ComputeApplyId(const ReconcileContext& context,
                           const storage::Resource& resource) {
  const CustomResourcePointer cr =
      context.cr_informer().Get(context.key.ns, context.key.name);
  return absl::StrCat(
      resource.sync_report.retry_count, "/",
      cr == nullptr
          ? ""
          : GetValueOrEmpty(cr->annotations, planner::kRetryAnnotation),
      "/", cr == nullptr ? "" : cr->projection.external_write_time);
}

}  // namespace

Controller::Controller(const service::ServiceContext& context,
                       service::ResourceTokenManager& token_manager,
                       ControllerOptions options)
    : context_(context),
      token_manager_(token_manager),
      installation_cache_(context, options.adopt_cluster),
      queue_(kMaxConcurrentReconciles, context.clock),
      task_runner_(
          std::move(options.task_transport), context.clock,
          std::move(options.registry_credentials),
          {.enqueue = [this](const service::Key& key) { queue_.Add(key); },
           .is_leader =
               [this](const service::Key& key) {
                 return !GetShard(key).GetLeadershipError().has_value();
               }}),
      subscription_(context.store, {},
                    [this](const storage::ChangeEvent& event) {
                      if (event.needs_sync) queue_.Add(event.key);
                    }) {
  for (const std::string& ns : context.scope.namespaces.empty()
                                   ? std::set<std::string>{""}
                                   : context.scope.namespaces) {
    std::unique_ptr<Shard>& shard = shards_[ns];
    shard = std::make_unique<Shard>(
        context, ns,
        Shard::Callbacks{
            .on_resource_change =
                [this](const service::Key& key) { queue_.Add(key); },
            .on_dependency_change =
                [this](const service::Key& key) { queue_.AddDebounced(key); },
            .on_state_change = [this, ns] { queue_.Add(ShardResync{ns}); }});
  }
}

void Controller::StartCaches() {
  for (const auto& [ns, shard] : shards_) shard->Start();
  started_ = true;
}

void Controller::Start() {
  StartCaches();
  queue_.StartWorkers(kMaxWorkerThreads,
                      std::bind_front(&Controller::ProcessItem, this));
}

void Controller::Stop() {
  if (!std::exchange(started_, false)) return;
  queue_.ShutDown();
  {
    std::vector<std::jthread> release_threads;
    release_threads.reserve(shards_.size());
    for (const auto& shard_entry : shards_)
      release_threads.emplace_back(
          [&] { shard_entry.second->leader_elector().Release(); });
  }
  context_.cluster->Shutdown();
  queue_.ShutDownAndJoin();
}

service::ControllerStats Controller::GetStats() {
  service::ControllerStats stats = {.queue_depth = queue_.GetDepth()};
  for (const auto& [ns, shard] : shards_) {
    if (!shard->GetLeadershipError().has_value()) ++stats.leases_held;
    for (const planner::Kind* kind : context_.scope.kinds) {
      const std::optional<SyncError> cache_sync_error =
          shard->GetCacheSyncError(*kind);
      if (cache_sync_error.has_value() &&
          cache_sync_error->reason != service::sync_error_reason::kCrdMissing)
        stats.cache_sync_error = cache_sync_error->message;
    }
  }
  return stats;
}

Shard& Controller::GetShard(const service::Key& key) const {
  return *shards_.at(context_.scope.namespaces.empty() ? "" : key.ns);
}

void Controller::EnqueueShardResources(Shard& shard) {
  shard.dependency_tracker().ClearDependents();
  std::vector<service::Key> keys;
  const absl::Status read_status = context_.store.Read(
      [&](const storage::Snapshot& snapshot) { keys = snapshot.ListKeys(); });
  if (!read_status.ok())
    LogError("cannot read the store", {{"error", read_status.message()}});
  for (const planner::Kind* kind : context_.scope.kinds) {
    for (const ObjectPointer& cr : shard.cr_informer(*kind).List())
      keys.push_back({kind->name(), cr->ns, cr->name});
  }
  for (const service::Key& key : keys) {
    if (shard.ns().empty() || shard.ns() == key.ns) queue_.Add(key);
  }
}

absl::Time Controller::ProcessItem(const WorkItem& item) {
  if (const auto* resync = std::get_if<ShardResync>(&item)) {
    EnqueueShardResources(*shards_.at(resync->ns));
    return context_.Now() + kResyncPeriod;
  }
  const auto& key = std::get<service::Key>(item);
  return context_.scope.CheckContains(key).ok()
             ? ReconcileKeyCatchingJsonErrors(key)
             : absl::InfiniteFuture();
}

// Without this handler, one resource with an unexpected JSON structure would
// crash the process on every start and block all other resources.
absl::Time Controller::ReconcileKeyCatchingJsonErrors(const service::Key& key) {
  try {
    return ReconcileKey(key);
  } catch (const Json::exception& error) {
    absl::Time requeue_time = context_.Now() + kResyncPeriod;
    if (const absl::StatusOr<service::SyncState> stored =
            service::LoadSyncState(context_, key);
        stored.ok())
      RecordSyncStatus(
          stored->resource,
          SyncError{service::sync_error_reason::kRefused,
                    absl::StrCat("internal error in mutantd while "
                                 "reconciling this resource: JSON exception ",
                                 error.id)},
          std::nullopt, requeue_time);
    return requeue_time;
  }
}

absl::Time Controller::ReconcileKey(const service::Key& key) {
  const planner::Kind& kind = service::GetKind(key);
  Shard& shard = GetShard(key);
  if (shard.IsInitialSyncPending(kind)) return absl::InfiniteFuture();
  absl::StatusOr<service::SyncState> stored =
      service::LoadSyncState(context_, key);
  if (!stored.ok()) {
    LogError("cannot read the store", {{"resource", absl::StrCat(key)},
                                       {"error", stored.status().message()}});
    return context_.Now() + kErrorRequeueDelay;
  }

  ReconcileContext reconcile_context = {context_, kind,         key,
                                        shard,    task_runner_, {}};
  std::optional<SyncError> sync_error = shard.GetCacheSyncError(kind);
  if (!sync_error.has_value()) {
    absl::StatusOr<CrdInstallation> installation = installation_cache_.Get(
        kind, key.ns, shard.informer_state_change_time());
    sync_error = installation.ok() ? installation->pause_error
                                   : ToSyncError(installation.status());
    if (sync_error.has_value())
      reconcile_context.RequeueAt(
          context_.Now() + kErrorRequeueDelay * (installation.ok() ? 10 : 1));
    reconcile_context.installation =
        std::move(installation).value_or(CrdInstallation());
  }
  if (sync_error.has_value()) {
    task_runner_.SubmitTasks(key, {});
    // Deleting a CRD deletes the children too, so the last status no longer
    // holds.
    const bool is_status_void =
        sync_error->reason == service::sync_error_reason::kCrdMissing ||
        sync_error->reason == service::sync_error_reason::kOtherCluster;
    RecordSyncStatus(
        stored->resource, sync_error,
        is_status_void ? std::optional<std::string>("") : std::nullopt,
        reconcile_context.requeue_time);
    return reconcile_context.requeue_time;
  }

  ResourceState* state = nullptr;
  {
    const absl::MutexLock lock(mutex_);
    state = &resource_states_[key];
  }
  SyncAndReconcile(reconcile_context, *stored, *state);
  if (reconcile_context.requeue_time == absl::InfiniteFuture() &&
      service::IsAbsent(stored->resource)) {
    const absl::MutexLock lock(mutex_);
    resource_states_.erase(key);
  }
  // Always requeue an existing resource: the queue retains a key's cooldown
  // only while the key is queued.
  return service::IsAbsent(stored->resource)
             ? reconcile_context.requeue_time
             : std::min(reconcile_context.requeue_time,
                        context_.Now() + 2 * kResyncPeriod);
}

void Controller::SyncAndReconcile(ReconcileContext& reconcile_context,
                                  service::SyncState& stored,
                                  ResourceState& state) {
  const storage::Resource& resource = stored.resource;
  const std::string apply_id = ComputeApplyId(reconcile_context, resource);
  reconcile_context.retry_requested =
      std::exchange(state.apply_id, apply_id).value_or(apply_id) != apply_id;
  if (reconcile_context.retry_requested) state.cr_sync.last_failure.reset();
  const auto [cr, sync_error] = SyncCustomResource(
      reconcile_context, installation_cache_, stored, state.cr_sync);
  if (cr == nullptr) {
    if (reconcile_context.requeue_time != absl::InfinitePast())
      task_runner_.SubmitTasks(reconcile_context.key, {});
    if (sync_error.has_value() ||
        reconcile_context.requeue_time != absl::InfinitePast())
      RecordSyncStatus(resource, sync_error, std::nullopt,
                       reconcile_context.requeue_time);
    return;
  }
  if (sync_error.has_value() &&
      sync_error->reason == service::sync_error_reason::kRefused &&
      sync_error->message != resource.sync_report.sync_error_message) {
    reconcile_context.events.push_back(
        {true, event_reason::kRejected, sync_error->message});
  }

  const bool is_linked = resource.sync_cursor.cr_uid == cr->uid;
  const std::optional<std::string> status = Reconcile(
      reconcile_context, *cr, is_linked ? resource.sync_report.status : "",
      state.cr_sync.variant_guard, state.reconciler);
  if (is_linked &&
      !reconcile_context.kind.traits().token_secret_suffix.empty()) {
    const planner::LiveChildPointer secret =
        reconcile_context.shard.child_informer(kSecrets).Get(
            cr->ns, reconcile_context.kind.GetTokenSecretName(cr->name));
    const bool is_owned =
        secret != nullptr && secret->controller.uid == cr->uid;
    if (!token_manager_
             .ObserveSecret(resource,
                            is_owned ? secret->projection.token_digest : "",
                            is_owned ? secret->resource_version : 0)
             .ok()) {
      reconcile_context.RequeueAt(context_.Now() + kErrorRequeueDelay);
    }
  }
  RecordSyncStatus(resource, sync_error, is_linked ? status : std::nullopt,
                   reconcile_context.requeue_time);
  if (reconcile_context.is_leader())
    RecordEvents(reconcile_context.client(), reconcile_context.kind.type(), *cr,
                 reconcile_context.events);
}

void Controller::RecordSyncStatus(const storage::Resource& resource,
                                  const std::optional<SyncError>& sync_error,
                                  const std::optional<std::string>& status,
                                  absl::Time& requeue_time) {
  if (resource.latest.number == 0 || context_.stop_token.stop_requested())
    return;
  const auto update_report = [&](storage::SyncReport& report) {
    report.sync_error_reason = sync_error.has_value() ? sync_error->reason : "";
    report.sync_error_message =
        sync_error.has_value() ? sync_error->message : "";
    if (!status.has_value()) return;
    report.status = *status;
    if (resource.sync_cursor.sent_revision <=
        resource.sync_cursor.synced_revision)
      report.revision = resource.sync_cursor.synced_revision;
  };
  storage::SyncReport report = resource.sync_report;
  update_report(report);
  if (report == resource.sync_report) return;
  if (sync_error.has_value() &&
      report.sync_error_message != resource.sync_report.sync_error_message) {
    LogWarning("cannot sync", {{"resource", absl::StrCat(resource.key)},
                               {"reason", sync_error->reason},
                               {"cause", sync_error->message}});
  }
  const absl::Status write_status = service::UpdateReport(
      context_, resource, storage::Durability::kNoFsync,
      [&](storage::Resource& current) {
        // The result predates a retry request, which has enqueued the key
        // again.
        if (current.sync_report.retry_count != resource.sync_report.retry_count)
          return;
        update_report(current.sync_report);
        service::RecordBaseHealth(current);
        // A rejection of the revision that was read does not apply to a newer
        // revision.
        if (current.latest.number != resource.latest.number &&
            current.sync_report.sync_error_reason ==
                service::sync_error_reason::kRefused) {
          current.sync_report.sync_error_reason =
              current.sync_report.sync_error_message = "";
        }
      });
  if (!write_status.ok()) {
    LogError("cannot record status", {{"resource", absl::StrCat(resource.key)},
                                      {"error", write_status.message()}});
    requeue_time = std::min(requeue_time, context_.Now() + kErrorRequeueDelay);
  }
}

}  // namespace mutant::controller
