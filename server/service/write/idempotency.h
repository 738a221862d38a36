// Records the response to a write, so that a retry with the same request ID
// returns it.

#ifndef SERVER_SERVICE_WRITE_IDEMPOTENCY_H_
#define SERVER_SERVICE_WRITE_IDEMPOTENCY_H_

#include <vector>

#include "absl/status/statusor.h"
#include "server/service/resource_transaction.h"
#include "storage/records.h"

namespace mutant::service {

// Returns the record of a write that produced `changes`.
storage::IdempotencyRecord MakeIdempotencyRecord(
    const WriteOptions& options, const std::vector<ResourceChange>& changes);

// Returns the recorded changes. A manifest in ResourceChange::detail has no
// spec. INVALID_ARGUMENT: `record` belongs to a different request with the same
// ID.
absl::StatusOr<std::vector<ResourceChange>> ReplayChanges(
    const storage::IdempotencyRecord& record, const WriteOptions& options);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_WRITE_IDEMPOTENCY_H_
