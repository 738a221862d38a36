// Maintains the VariantOwnership of a custom resource. The controller keeps it
// in memory and in a ControllerRevision, which no applier overwrites and which
// outlives the store.

#ifndef SERVER_SERVICE_OWNERSHIP_OWNERSHIP_TRACKER_H_
#define SERVER_SERVICE_OWNERSHIP_OWNERSHIP_TRACKER_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "kubernetes/api/object.h"
#include "server/planner/projection/child_projection.h"
#include "server/service/ownership/variant_ownership.h"
#include "server/service/service_context.h"

namespace mutant::service {

// A custom resource as read from the API server or an informer.
struct ObservedCustomResource {
  const Object& object;
  // As JSON text.
  std::string_view body;
  const VariantListWriters& writers;
};

// Returns the state in the newest ownership record among the children of a
// resource, or an empty state.
VariantOwnership ReadOwnershipRecord(
    const std::vector<planner::LiveChildPointer>& controller_revisions);

// Brings `ownership` up to `cr`. If versions in between could matter, reads
// them from the API server or, once they are compacted, the last synced one
// from the store. On error, `ownership` is unchanged.
absl::Status UpdateOwnership(const ServiceContext& context, const Key& key,
                             const ObservedCustomResource& cr,
                             VariantOwnership& ownership);

// Returns the body of `cr` with the variants that an applier removed without
// having listed them. For callers that keep no VariantOwnership; reads the
// record from the API server.
absl::StatusOr<std::string> RestoreMissingVariants(
    const ServiceContext& context, const Key& key,
    const ObservedCustomResource& cr);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_OWNERSHIP_OWNERSHIP_TRACKER_H_
