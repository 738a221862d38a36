#ifndef SERVER_KINDS_CODER_KIND_H_
#define SERVER_KINDS_CODER_KIND_H_

#include "server/planner/kind.h"

namespace mutant::planner::coder {

// Returns the CoderControlPlane kind, which runs a Coder server.
const Kind& GetCoderControlPlaneKind();

}  // namespace mutant::planner::coder

#endif  // SERVER_KINDS_CODER_KIND_H_
