#ifndef SERVER_CONTROLLER_CACHE_DEPENDENCY_TRACKER_H_
#define SERVER_CONTROLLER_CACHE_DEPENDENCY_TRACKER_H_

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "kubernetes/informer/informer.h"
#include "manifest/json/json.h"
#include "server/planner/projection/informer_spec.h"
#include "server/service/service_context.h"

namespace mutant::controller {

// Starts informers on demand for the objects that plans look up, and enqueues
// the dependent resources when those objects change. Thread-safe. Shut down the
// client before destroying this object.
class DependencyTracker {
 public:
  // An empty `ns` means all namespaces. `on_state_change` is called when the
  // state of an informer changes.
  DependencyTracker(kube::Client& client, std::string ns,
                    std::function<void(const service::Key&)> enqueue,
                    std::function<void()> on_state_change)
      : client_(client),
        ns_(std::move(ns)),
        enqueue_(std::move(enqueue)),
        on_state_change_(std::move(on_state_change)) {}

  // Returns the objects that match `query`, or the informer's error, or
  // nullopt until its initial list has finished. `dependent` is enqueued once,
  // on the next change to a matching object.
  std::optional<absl::StatusOr<std::vector<ObjectPointer>>> LookUpObjects(
      const service::Key& dependent, const planner::ObjectQuery& query);

  // Caches the object from a write response and enqueues its dependents.
  void AssumeUpdated(const planner::InformerSpec& informer_spec,
                     const Json& json);

  // Removes all dependents, so that deleted resources do not accumulate. The
  // caller must enqueue every resource, which registers the others again.
  void ClearDependents();

 private:
  kube::Informer& GetOrStartInformer(
      const planner::InformerSpec& informer_spec);
  void EnqueueDependents(const Object* object);

  kube::Client& client_;
  const std::string ns_;
  const std::function<void(const service::Key&)> enqueue_;
  const std::function<void()> on_state_change_;
  absl::Mutex mutex_;
  // Keyed by a hash of the namespace and the name or index value, across all
  // informers. A collision causes one redundant reconcile.
  absl::flat_hash_map<size_t, std::set<service::Key>> dependents_
      ABSL_GUARDED_BY(mutex_);
  std::map<const planner::InformerSpec*, std::unique_ptr<kube::Informer>>
      informers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_CACHE_DEPENDENCY_TRACKER_H_
