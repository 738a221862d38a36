#ifndef SERVER_KINDS_UNLOCK_NODE_KIND_H_
#define SERVER_KINDS_UNLOCK_NODE_KIND_H_

#include "server/planner/kind.h"

namespace mutant::planner::unlock_node {

// Returns the UnlockNode kind, which rotates a Vault transit key and the
// credentials of two AppRoles: the unlocker and the rotator.
const Kind& GetUnlockNodeKind();

}  // namespace mutant::planner::unlock_node

#endif  // SERVER_KINDS_UNLOCK_NODE_KIND_H_
