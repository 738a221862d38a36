#ifndef SERVER_KINDS_KEY_RING_KIND_H_
#define SERVER_KINDS_KEY_RING_KIND_H_

#include "server/planner/kind.h"

namespace mutant::planner::key_ring {

// Returns the ControllerState kind, which maintains and rotates a key ring.
const Kind& GetControllerStateKind();

}  // namespace mutant::planner::key_ring

#endif  // SERVER_KINDS_KEY_RING_KIND_H_
