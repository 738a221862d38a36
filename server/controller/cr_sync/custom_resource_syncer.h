// Two-way sync between a stored resource and its custom resource (CR).

#ifndef SERVER_CONTROLLER_CR_SYNC_CUSTOM_RESOURCE_SYNCER_H_
#define SERVER_CONTROLLER_CR_SYNC_CUSTOM_RESOURCE_SYNCER_H_

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "base/backoff.h"
#include "kubernetes/api/object.h"
#include "server/controller/cache/crd_installation.h"
#include "server/controller/cache/custom_resource_projection.h"
#include "server/controller/cache/sync_error.h"
#include "server/controller/cr_sync/variant_guard.h"
#include "server/controller/reconcile_context.h"
#include "server/service/sync_state/sync_state.h"

namespace mutant::controller {

// In-memory state of one key between reconciles. Safe to lose on restart.
struct CustomResourceSyncState {
  // When the CR was last observed to exist and not be terminating.
  absl::Time last_observed_time = absl::InfinitePast();

  // The last failed operation, kept so that unrelated events do not bypass its
  // backoff.
  struct FailedOperation {
    std::string operation;
    SyncError sync_error;
    absl::Time retry_time;
  };
  std::optional<FailedOperation> last_failure;
  Backoff backoff{absl::Milliseconds(200), absl::Seconds(30)};
  VariantGuard variant_guard;
};

struct CustomResourceSyncResult {
  // The CR to reconcile. Null if it is absent, terminating or pending deletion,
  // or may lack
  // variants that an applier overwrote.
  CustomResourcePointer cr;
  // Set if the store and the CR differ and cannot currently be synced.
  std::optional<SyncError> sync_error;
};

// Propagates deletions in both directions, imports the CR's changes, and pushes
// the store's changes. Updates `stored.resource` with the result of an import.
CustomResourceSyncResult SyncCustomResource(
    ReconcileContext& context, CrdInstallationCache& installation_cache,
    service::SyncState& stored, CustomResourceSyncState& state);

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_CR_SYNC_CUSTOM_RESOURCE_SYNCER_H_
