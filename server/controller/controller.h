#ifndef SERVER_CONTROLLER_CONTROLLER_H_
#define SERVER_CONTROLLER_CONTROLLER_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/http/client.h"
#include "base/http/transport.h"
#include "kubernetes/work_queue/work_queue.h"
#include "server/controller/cache/crd_installation.h"
#include "server/controller/cache/shard.h"
#include "server/controller/cr_sync/custom_resource_syncer.h"
#include "server/controller/reconciler.h"
#include "server/controller/tasks/async_task_runner.h"
#include "server/service/controller_stats.h"
#include "server/service/keys/resource_token_manager.h"
#include "server/service/service_context.h"
#include "server/service/sync_state/sync_state.h"
#include "storage/store.h"

namespace mutant::controller {

struct ControllerOptions {
  // Push all resources to the cluster, even if the store was synced with a
  // different one.
  bool adopt_cluster = false;
  oci::OperatorCredentials registry_credentials = {};
  // The HTTP transport for registry and Vault tasks.
  std::unique_ptr<http::Transport> task_transport =
      std::make_unique<http::Client>();
};

// Syncs every resource in the context's scope.
//
// Level-triggered: events only enqueue a key. Processing a key syncs the store
// with the custom resource, reconciles the custom resource and records the
// status, in that order and on one thread, so sync and reconcile never race.
class Controller {
 public:
  Controller(const service::ServiceContext& context,
             service::ResourceTokenManager& token_manager,
             ControllerOptions options);
  ~Controller() { Stop(); }

  // Calls StartCaches and starts the worker threads.
  void Start();

  // Starts the informers and leader election.
  void StartCaches();

  // Syncs and reconciles `key` once, and returns its requeue time. Must not run
  // concurrently for one key, so after Start only the workers may call it.
  absl::Time ReconcileKey(const service::Key& key);

  // Releases the Leases, shuts down the context's Kubernetes client, and joins
  // the worker threads.
  void Stop();

  service::ControllerStats GetStats();

 private:
  // Requests that every resource in the shard of `ns` be enqueued.
  struct ShardResync {
    std::string ns;
    friend auto operator<=>(const ShardResync&, const ShardResync&) = default;
  };
  using WorkItem = std::variant<ShardResync, service::Key>;

  struct ResourceState {
    CustomResourceSyncState cr_sync;
    ReconcilerState reconciler;
    std::optional<std::string> apply_id;
  };

  Shard& GetShard(const service::Key& key) const;
  void EnqueueShardResources(Shard& shard);

  // Both return the requeue time.
  absl::Time ProcessItem(const WorkItem& item);
  absl::Time ReconcileKeyCatchingJsonErrors(const service::Key& key);
  void SyncAndReconcile(ReconcileContext& reconcile_context,
                        service::SyncState& stored, ResourceState& state);
  void RecordSyncStatus(const storage::Resource& resource,
                        const std::optional<SyncError>& sync_error,
                        const std::optional<std::string>& status,
                        absl::Time& requeue_time);

  const service::ServiceContext& context_;
  service::ResourceTokenManager& token_manager_;
  CrdInstallationCache installation_cache_;
  kube::WorkQueue<WorkItem> queue_;

  absl::Mutex mutex_;
  // Each ResourceState is accessed only by the worker that processes its key.
  std::map<service::Key, ResourceState> resource_states_
      ABSL_GUARDED_BY(mutex_);

  // Keyed by namespace, or a single shard under "" for all namespaces.
  std::map<std::string, std::unique_ptr<Shard>> shards_;
  AsyncTaskRunner task_runner_;
  storage::Store::Subscription subscription_;
  bool started_ = false;
};

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_CONTROLLER_H_
