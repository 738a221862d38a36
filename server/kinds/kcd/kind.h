#ifndef SERVER_KINDS_KCD_KIND_H_
#define SERVER_KINDS_KCD_KIND_H_

#include "server/planner/kind.h"

namespace mutant::planner::kcd {

// Returns the KCD kind, which polls an image tag and rolls out the image that
// it resolves to.
const Kind& GetKcdKind();

}  // namespace mutant::planner::kcd

#endif  // SERVER_KINDS_KCD_KIND_H_
