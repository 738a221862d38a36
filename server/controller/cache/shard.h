#ifndef SERVER_CONTROLLER_CACHE_SHARD_H_
#define SERVER_CONTROLLER_CACHE_SHARD_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "kubernetes/api/object.h"
#include "kubernetes/informer/informer.h"
#include "kubernetes/informer/typed_informer.h"
#include "kubernetes/leader_election/leader_elector.h"
#include "manifest/json/json.h"
#include "server/controller/cache/custom_resource_projection.h"
#include "server/controller/cache/dependency_tracker.h"
#include "server/controller/cache/sync_error.h"
#include "server/planner/kind.h"
#include "server/planner/projection/child_projection.h"
#include "server/service/service_context.h"

namespace mutant::controller {

using CustomResourceInformer = kube::TypedInformer<CustomResource>;
using ChildInformer = kube::TypedInformer<planner::LiveChild>;

// The informers and the leader elector for one namespace, or for all
// namespaces. A failure in one shard does not block the others. Thread-safe.
class Shard {
 public:
  struct Callbacks {
    // A custom resource was added, changed or deleted.
    std::function<void(const service::Key&)> on_resource_change;
    // A child, or another object that this resource's plan reads, changed.
    std::function<void(const service::Key&)> on_dependency_change;
    // The state of an informer or of the leader elector changed.
    std::function<void()> on_state_change;
  };

  // An empty `ns` means all namespaces. Shut down the context's client before
  // destroying this object.
  Shard(const service::ServiceContext& context, std::string ns,
        Callbacks callbacks);

  void Start();

  const std::string& ns() const { return ns_; }
  // `kind` must be in scope, and `type` must be a child type of such a kind.
  CustomResourceInformer& cr_informer(const planner::Kind& kind) const {
    return *cr_informers_.at(&kind);
  }
  ChildInformer& child_informer(const ApiType& type) const {
    return *child_informers_.at(type);
  }
  // Null if no kind has children that an autoscaler could target.
  const kube::Informer* autoscaler_informer() const {
    return autoscaler_informer_.get();
  }
  kube::LeaderElector& leader_elector() { return leader_elector_; }
  DependencyTracker& dependency_tracker() { return dependency_tracker_; }

  // Whether the leader elector, or an informer that `kind` requires, has not
  // finished its first attempt.
  bool IsInitialSyncPending(const planner::Kind& kind) const;
  // Returns an error if an informer that `kind` requires is not synced.
  std::optional<SyncError> GetCacheSyncError(const planner::Kind& kind) const;
  // Returns an error unless this process holds the Lease.
  std::optional<SyncError> GetLeadershipError() const;
  // When an informer last changed state. Earlier observations may be stale.
  absl::Time informer_state_change_time() const {
    return absl::FromUnixNanos(informer_state_change_nanos_);
  }

 private:
  void AddCustomResourceInformer(const planner::Kind& kind);
  void AddChildInformer(const ApiType& type);
  void HandleAutoscalerChange(const Object* old_object,
                              const Object* new_object) const;
  void HandleInformerStateChange();
  void EnqueueOwner(const Object* child) const;
  std::vector<const kube::Informer*> GetRequiredInformers(
      const planner::Kind& kind) const;

  const service::ServiceContext& context_;
  const std::string ns_;
  const Callbacks callbacks_;
  std::atomic<int64_t> informer_state_change_nanos_ = 0;
  kube::LeaderElector leader_elector_;
  DependencyTracker dependency_tracker_;
  std::map<const planner::Kind*, std::unique_ptr<CustomResourceInformer>>
      cr_informers_;
  std::map<ApiType, std::unique_ptr<ChildInformer>> child_informers_;
  // Declared last, so that its thread, which reads `child_informers_`, is
  // joined first.
  std::unique_ptr<kube::TypedInformer<Object>> autoscaler_informer_;
};

// Converts the status of a failed API request to a SyncError.
SyncError ToSyncError(const absl::Status& status);

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_CACHE_SHARD_H_
