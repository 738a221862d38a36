// The stored state that the custom resource syncer and the reconciler read and
// update.

#ifndef SERVER_SERVICE_SYNC_STATE_SYNC_STATE_H_
#define SERVER_SERVICE_SYNC_STATE_SYNC_STATE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/service/service_context.h"
#include "server/service/write_backend.h"
#include "storage/records.h"

namespace mutant::service {

// The annotation on a custom resource (CR) that identifies the last revision
// pushed to it. That revision is the merge base, so a push whose response was
// lost is not mistaken for an external edit.
struct PushedRevision {
  std::string incarnation;
  int64_t revision = 0;
  // Distinguishes revisions whose number was reused after a backup restore.
  absl::Time time;

  static PushedRevision FromRevision(const storage::Revision& revision);
  // Returns a default value if `text` is malformed.
  static PushedRevision Parse(std::string_view text);
  std::string Serialize() const;
};

// The fields of an observed CR that are relevant to the store.
struct CustomResourceSnapshot {
  std::string uid;
  std::string body;
  PushedRevision pushed_revision;
  RevisionOrigin origin;
  std::string cluster_id;
};

struct SyncState {
  // For an absent resource, has only the key or is marked deleted.
  storage::Resource resource;
  std::vector<storage::PendingDeletion> deletions;
  // The body of the last synced revision, if that is not the latest revision.
  std::string synced_body = {};

  // Returns the pending deletion that applies to `cr`, or null.
  const storage::PendingDeletion* FindDeletion(
      const CustomResourceSnapshot& cr) const;
};

absl::StatusOr<SyncState> LoadSyncState(const ServiceContext& context,
                                        const Key& key);

// Returns the latest revision known to have been in `cr`. Returns nullopt if
// the store has none, or lacks the last push to `cr`, as after the restore of a
// backup.
absl::StatusOr<std::optional<storage::Revision>> LoadLastSyncedRevision(
    const ServiceContext& context, const Key& key, const Object& cr);

struct ImportResult {
  storage::Resource resource;
  // The fields that the store and the CR changed to different values.
  std::vector<std::string> conflicts;
};

// Links the stored resource to `cr`, imports the CR's edits, and merges them
// with unpushed changes. Afterwards the last synced revision is the one that
// the CR contains, unless the resource was deleted concurrently.
absl::StatusOr<ImportResult> ImportCustomResource(
    const ServiceContext& context, const SyncState& sync_state,
    const CustomResourceSnapshot& cr);

// The next three functions write nothing if `resource` has been deleted or
// recreated since it was read.

// Records that `revision` is about to be pushed and, before the first push,
// the cluster's resourceVersion. ABORTED: nothing was written.
absl::Status RecordPushAttempt(const ServiceContext& context,
                               const storage::Resource& resource,
                               int64_t revision, int64_t cluster_version);
// Marks the resource as deleted because its CR was deleted.
absl::Status RecordCustomResourceDeleted(const ServiceContext& context,
                                         const storage::Resource& resource);
// Calls `edit` on the current stored resource, and stores the report if it
// changed.
absl::Status UpdateReport(const ServiceContext& context,
                          const storage::Resource& resource,
                          storage::Durability durability,
                          absl::FunctionRef<void(storage::Resource&)> edit);

absl::Status RecordDeletionComplete(const ServiceContext& context,
                                    const Key& key,
                                    const storage::PendingDeletion& deletion);

// Removes the links to the CRs of `kind` that were observed in `cluster_id`, so
// that their resources are pushed again.
absl::Status UnlinkCustomResources(const ServiceContext& context,
                                   std::string_view kind,
                                   std::string_view cluster_id);

// Deletes expired history and idempotency records.
absl::Status DeleteExpiredRows(const ServiceContext& context);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_SYNC_STATE_SYNC_STATE_H_
