// Reconciles the children of a custom resource and reports its status.

#ifndef SERVER_CONTROLLER_RECONCILER_H_
#define SERVER_CONTROLLER_RECONCILER_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "kubernetes/api/object.h"
#include "server/controller/apply/child_applier.h"
#include "server/controller/apply/patch_executor.h"
#include "server/controller/cache/custom_resource_projection.h"
#include "server/controller/cr_sync/variant_guard.h"
#include "server/controller/reconcile_context.h"
#include "server/controller/status/pod_inspector.h"
#include "server/controller/status/removal_events.h"
#include "server/controller/status/status_writer.h"

namespace mutant::controller {

// In-memory state of one custom resource between reconciles. Safe to lose on
// restart.
struct ReconcilerState {
  std::string cr_uid;
  int64_t generation = 0;
  std::set<std::string> warnings;
  ChildApplyStates children;
  PodInspector pod_inspector;
  PatchExecutor patch_executor;
  StatusWriterState status_writer;
  RemovalDetector removal_detector;
};

// Computes the plan, applies the children and writes the status. Writes nothing
// unless this process is the leader. `stored_status_json` is the previous
// return value as recorded in the store, or empty.
//
// Returns the status as JSON text, or nullopt if another reconcile is required
// to compute it.
std::optional<std::string> Reconcile(ReconcileContext& context,
                                     const CustomResource& cr,
                                     const std::string& stored_status_json,
                                     VariantGuard& variant_guard,
                                     ReconcilerState& state);

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_RECONCILER_H_
