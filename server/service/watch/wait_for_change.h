#ifndef SERVER_SERVICE_WATCH_WAIT_FOR_CHANGE_H_
#define SERVER_SERVICE_WATCH_WAIT_FOR_CHANGE_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "manifest/json/json.h"
#include "server/service/change_notifier.h"
#include "server/service/resource_transaction.h"
#include "server/service/service_context.h"
#include "storage/records.h"

namespace mutant::service {

enum class WaitCondition { kApplied, kReady };

// Waits until `change` satisfies `condition`, and updates `change.progress`. A
// non-empty `label` restricts the wait to that variant. Returns the current
// resource.
//
// A failed wait reports that the write itself is committed.
// FAILED_PRECONDITION: the progress is terminal. ABORTED: the resource or
// variant was deleted after the write.
absl::StatusOr<storage::Resource> WaitForChange(
    const ServiceContext& context, ResourceChange& change,
    std::string_view label, WaitCondition condition,
    const CallContext& call_context);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_WATCH_WAIT_FOR_CHANGE_H_
