#ifndef SERVER_CONTROLLER_APPLY_PAUSE_RESTORER_H_
#define SERVER_CONTROLLER_APPLY_PAUSE_RESTORER_H_

#include "absl/status/status.h"
#include "server/controller/apply/child_state.h"
#include "server/controller/reconcile_context.h"

namespace mutant::controller {

// `kubectl rollout undo` replaces a Deployment's annotations with those of an
// earlier ReplicaSet, which removes a pause or brings back an old one. For each
// Deployment of `cr` whose pod template another writer has changed, reads the
// preceding versions and reverts such a change. On error, no child may be
// written.
absl::Status RestorePauses(ReconcileContext& context, const Object& cr,
                           ChildApplyStates& apply_states);

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_APPLY_PAUSE_RESTORER_H_
