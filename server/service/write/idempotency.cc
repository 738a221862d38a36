#include "server/service/write/idempotency.h"

#include <cstddef>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "manifest/json/json.h"
#include "server/service/errors.h"
#include "server/service/resource_transaction.h"
#include "storage/records.h"

namespace mutant::service {
namespace {

// The stored fields of a ResourceChange. Their order is part of the store's
// format. A record of format 1 ends at `detail`.
auto TieStoredFields(auto& change, auto& detail) {
  auto& progress = change.progress;
  return std::tie(change.key.kind, change.key.ns, change.key.name,
                  change.outcome, change.incarnation, change.revision,
                  change.etag, progress.phase, progress.reason,
                  progress.message, progress.applied, progress.is_terminal,
                  change.retained, detail, change.notes);
}

// Reduces the size of an idempotency record. The spec can be restored from
// history, and the per-variant status is stale by the time of a retry.
Json StripSpecAndVariantStatus(const Json& detail) {
  if (!detail.contains("apiVersion")) return detail;
  Json stripped = {{"apiVersion", GetValueAt(detail, {"apiVersion"})},
                   {"metadata", GetValueAt(detail, {"metadata"})},
                   {"status", GetValueAt(detail, {"status"})}};
  SetOrErase(stripped["status"], "variants", nullptr);
  return stripped;
}

}  // namespace

storage::IdempotencyRecord MakeIdempotencyRecord(
    const WriteOptions& options, const std::vector<ResourceChange>& changes) {
  Json response = Json::array();
  for (const ResourceChange& change : changes) {
    const Json detail = StripSpecAndVariantStatus(change.detail);
    response.push_back(TieStoredFields(change, detail));
  }
  return {options.request_digest, PrintJson(response)};
}

absl::StatusOr<std::vector<ResourceChange>> ReplayChanges(
    const storage::IdempotencyRecord& record, const WriteOptions& options) {
  if (record.request_digest != options.request_digest)
    return MakeReusedRequestIdError();
  std::vector<ResourceChange> changes;
  for (const Json& values : ParseJsonOrNull(record.response)) {
    ResourceChange& change = changes.emplace_back();
    size_t index = 0;
    std::apply(
        [&](auto&... field) {
          ((index < values.size() ? void(values[index++].get_to(field))
                                  : void()),
           ...);
        },
        TieStoredFields(change, change.detail));
  }
  return changes;
}

}  // namespace mutant::service
