#ifndef SERVER_KINDS_KEY_RING_WORKLOAD_PEERS_H_
#define SERVER_KINDS_KEY_RING_WORKLOAD_PEERS_H_

#include <string>

#include "server/kinds/key_ring/key_ring.h"
#include "server/planner/observed_state.h"

namespace mutant::planner::key_ring {

// Returns `ring.peers`, plus a peer "deployment/NAME" for each variant that
// uses the Secret, and a peer "pod/NAME" for the other pods that use it and
// block the rotation.
Peers CollectPeers(const KeyRing& ring, const std::string& secret_name,
                   const ObservedState& observed);

}  // namespace mutant::planner::key_ring

#endif  // SERVER_KINDS_KEY_RING_WORKLOAD_PEERS_H_
