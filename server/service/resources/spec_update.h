#ifndef SERVER_SERVICE_RESOURCES_SPEC_UPDATE_H_
#define SERVER_SERVICE_RESOURCES_SPEC_UPDATE_H_

#include "absl/status/status.h"
#include "server/planner/effects.h"
#include "server/service/service_context.h"

namespace mutant::service {

// Commits a spec update that the plan of resource `requester` produced, with
// the same validation and ownership checks as a write through the API.
absl::Status ApplySpecUpdate(const ServiceContext& context,
                             const Key& requester,
                             const planner::SpecUpdate& spec_update);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_RESOURCES_SPEC_UPDATE_H_
