#ifndef SERVER_SERVICE_RESOURCES_HISTORY_H_
#define SERVER_SERVICE_RESOURCES_HISTORY_H_

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/service/resource_transaction.h"

namespace mutant::service {

struct HistoryEntry {
  // The body is cleared.
  storage::Revision revision;
  // Whether the base changed, as opposed to only variants or metadata.
  bool base_changed = false;
  // One-line summary of the changes since the previous retained revision.
  std::string summary = {};
};

// Returns the revisions of `key`, newest first. History remains available for
// 30 days after deletion. NOT_FOUND: there are no revisions.
absl::StatusOr<std::vector<HistoryEntry>> ListHistory(
    const ServiceContext& context, const Key& key);

// Returns, for each of the removed variants `labels` that the history has, the
// author of the revision that removed it.
StringMap FindRemovalAuthors(const ServiceContext& context, const Key& key,
                             std::set<std::string> labels);

struct RollbackTarget {
  // 0 selects the most recent revision with a different base that has neither
  // failed nor
  // been rolled back from.
  int64_t revision = 0;
  // Restore the whole body, including the variants, instead of only the base.
  bool restore_all = false;
  // With `restore_all`, also remove the variants that were added since.
  bool prune = false;
};

// Creates a new revision from an earlier one. Restores the whole body of a
// deleted resource, and the whole spec for a kind that has no base.
// ResourceChange::detail is the number of the restored revision.
absl::StatusOr<ResourceChange> RollBackResource(const ServiceContext& context,
                                                const WriteOptions& options,
                                                const Key& key,
                                                std::string_view etag,
                                                const RollbackTarget& target);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_RESOURCES_HISTORY_H_
