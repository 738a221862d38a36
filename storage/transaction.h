#ifndef STORAGE_TRANSACTION_H_
#define STORAGE_TRANSACTION_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "storage/records.h"
#include "storage/snapshot.h"

namespace mutant::storage {

// History retains a resource's last kMaxRetainedRevisions revisions, plus the
// final revision of each of its last kMaxRetainedBases bases.
inline constexpr int64_t kMaxRetainedRevisions = 50;
inline constexpr int64_t kMaxRetainedBases = 10;
inline constexpr absl::Duration kDeletedResourceRetention =
    absl::Hours(30 * 24);
inline constexpr absl::Duration kIdempotencyRecordRetention = absl::Hours(24);
inline constexpr int64_t kMaxIdempotencyRecords = 100'000;

// Notifies subscribers of a committed change to one key.
struct ChangeEvent {
  Key key;
  // True for a new revision and for RequestRetry.
  bool needs_sync = false;
};

// The mutations of one Store::Write call. Reads observe the transaction's own
// writes. Errors are reported as described for Snapshot.
class Transaction : public Snapshot {
 public:
  Transaction(Connection& connection, int64_t& sequence,
              std::vector<ChangeEvent>& events)
      : Snapshot(connection), sequence_(sequence), events_(events) {}

  // Stores `revision` as the latest revision, and updates `resource` to match.
  // Its number is the greater of `revision.number` and the next number.
  // `resource` must come from GetIncludingDeleted in this transaction, or have
  // only its key set. `base` identifies the part of the body whose changes are
  // retained longer (see kMaxRetainedBases).
  void AppendRevision(Resource& resource, Revision revision,
                      std::string_view base);

  // Records the deletion as a revision, and clears the sync cursor and report.
  void Delete(Resource& resource, Revision revision);

  void SetSyncCursor(const Key& key, const SyncCursor& cursor);
  void SetSyncReport(const Key& key, const SyncReport& report);
  // Stores `resource.sync_report` with its retry_count incremented, and its
  // status marked as describing no revision.
  void RequestRetry(Resource& resource);

  // Clears the sync cursor and status of each resource of `kind` whose cursor
  // has `cluster_id`.
  void ResetSyncCursors(std::string_view kind, std::string_view cluster_id);

  void AddPendingDeletion(const Key& key, const PendingDeletion& deletion,
                          absl::Time now);
  void RemovePendingDeletion(const Key& key, std::string_view incarnation);
  void PutIdempotencyRecord(std::string_view id,
                            const IdempotencyRecord& record, absl::Time now);

  // Deletes the tombstones, unconfirmed pending deletions and idempotency
  // records whose retention has expired, and all but the last 100 epochs.
  void DeleteExpiredRows(absl::Time now);

 private:
  void WriteRevision(Resource& resource, Revision revision,
                     std::optional<std::string_view> base);

  int64_t& sequence_;
  std::vector<ChangeEvent>& events_;
};

}  // namespace mutant::storage

#endif  // STORAGE_TRANSACTION_H_
