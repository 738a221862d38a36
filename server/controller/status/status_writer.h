// Builds the status of a custom resource and writes it with rate limiting.

#ifndef SERVER_CONTROLLER_STATUS_STATUS_WRITER_H_
#define SERVER_CONTROLLER_STATUS_STATUS_WRITER_H_

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "kubernetes/api/object.h"
#include "manifest/json/json.h"
#include "manifest/resource_status.h"
#include "server/controller/cache/custom_resource_projection.h"
#include "server/controller/reconcile_context.h"
#include "server/controller/status/event_recorder.h"
#include "server/planner/kind.h"

namespace mutant::controller {

// Returns `fields` plus `observedGeneration`, `message` and the kstatus
// conditions. A condition whose status is unchanged keeps its
// lastTransitionTime from `previous_status`.
Json BuildStatus(Json fields, const planner::HealthStatus& health_status,
                 const CustomResource& cr,
                 const ResourceStatus& previous_status, absl::Time now);

// Returns an Event if the resource became stalled, is stalled for a different
// reason, or recovered.
std::optional<Event> MakeTransitionEvent(const ResourceStatus& previous_status,
                                         const ResourceStatus& status);

// In-memory state of status writes between reconciles. Safe to lose on restart.
struct StatusWriterState {
  absl::Time last_write_time = absl::InfinitePast();
  absl::Time next_write_time = absl::InfiniteFuture();
  // Digest of the CRD generation, the last status written and the status in the
  // response. An outdated CRD prunes unknown fields, and that difference must
  // not cause another write.
  std::string last_write_digest;
};

// Writes `status` to the CR if it differs from the CR's status. To coalesce
// bursts, the write is delayed by 100 ms and until 1 s after the previous one,
// unless the kind persists its state in the status.
void WriteStatus(ReconcileContext& context, const CustomResource& cr,
                 const std::string& status, StatusWriterState& state);

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_STATUS_STATUS_WRITER_H_
