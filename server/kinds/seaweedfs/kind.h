#ifndef SERVER_KINDS_SEAWEEDFS_KIND_H_
#define SERVER_KINDS_SEAWEEDFS_KIND_H_

#include "server/planner/kind.h"

namespace mutant::planner::seaweedfs {

// Returns the Master kind, which runs a quorum of SeaweedFS master servers.
const Kind& GetMasterKind();

}  // namespace mutant::planner::seaweedfs

#endif  // SERVER_KINDS_SEAWEEDFS_KIND_H_
