#ifndef SERVER_CONTROLLER_RECONCILE_CONTEXT_H_
#define SERVER_CONTROLLER_RECONCILE_CONTEXT_H_

#include <algorithm>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "server/controller/cache/crd_installation.h"
#include "server/controller/cache/shard.h"
#include "server/controller/status/event_recorder.h"
#include "server/controller/tasks/async_task_runner.h"
#include "server/planner/kind.h"
#include "server/service/service_context.h"

namespace mutant::controller {

// The inputs of one reconcile of one resource, and the outputs that the CR
// syncer and the reconciler return to the controller. Used by one thread.
struct ReconcileContext {
  const service::ServiceContext& service_context;
  const planner::Kind& kind;
  const service::Key& key;
  Shard& shard;
  AsyncTaskRunner& task_runner;
  CrdInstallation installation;

  // When to reconcile again, unless an event enqueues the key earlier.
  absl::Time requeue_time = absl::InfiniteFuture();
  std::vector<Event> events = {};
  // Warnings for the status, from API server responses and from the plan.
  std::vector<std::string> warnings = {};

  // See ObservedState::retry_requested.
  bool retry_requested = false;

  absl::Time Now() const { return service_context.Now(); }
  kube::Client& client() const { return *service_context.cluster; }
  CustomResourceInformer& cr_informer() const {
    return shard.cr_informer(kind);
  }
  // Check before each write, because the Lease can expire at any time.
  bool is_leader() const { return !shard.GetLeadershipError().has_value(); }
  void RequeueAt(absl::Time time) {
    requeue_time = std::min(requeue_time, time);
  }
  void RequeueNow() { requeue_time = absl::InfinitePast(); }
};

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_RECONCILE_CONTEXT_H_
