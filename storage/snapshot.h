#ifndef STORAGE_SNAPSHOT_H_
#define STORAGE_SNAPSHOT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "storage/records.h"

namespace mutant::storage {

class Connection;

// A consistent view of the store, valid during a Store::Read or Store::Write
// callback.
//
// After a SQLite error, these methods return empty results and the enclosing
// Read or Write returns the error. Results are valid only if it returns OK.
class Snapshot {
 public:
  // Returns false to stop the scan. Must not reenter the same scan, because
  // they would share a prepared statement.
  using Visitor = absl::FunctionRef<bool(Resource)>;

  explicit Snapshot(Connection& connection) : connection_(connection) {}

  std::optional<Resource> Get(const Key& key) const;
  std::optional<Resource> GetIncludingDeleted(const Key& key) const;

  // Visits the non-deleted resources of `after.kind` that sort after `after`,
  // in (namespace, name) order.
  void Scan(const Key& after, Visitor visit) const;

  // Visits the resources that match `filter` and changed after `sequence`,
  // including deleted ones, in sequence order.
  void ScanChanges(const Key& filter, int64_t sequence, Visitor visit) const;

  // Returns the position of the latest committed change.
  ChangeLogPosition GetHeadPosition() const;
  // Returns whether ScanChanges from `position` would report every change.
  // False if a later tombstone was purged, or the position is unknown or was
  // rolled back by a restore.
  bool CanResume(const ChangeLogPosition& position) const;

  // Visits the revisions numbered `max_number` or lower, newest first.
  void ScanRevisions(const Key& key, int64_t max_number,
                     absl::FunctionRef<bool(Revision)> visit) const;
  std::optional<Revision> GetRevision(const Key& key, int64_t number) const;

  // Returns every key that has a non-deleted resource or a PendingDeletion.
  std::vector<Key> ListKeys() const;
  std::vector<PendingDeletion> ListPendingDeletions(const Key& key) const;
  // Returns the distinct cluster IDs in the sync cursors of `kind`.
  std::vector<std::string> ListClusterIds(std::string_view kind) const;
  std::vector<Key> FindKeysByTokenDigest(std::string_view token_digest) const;
  std::optional<IdempotencyRecord> GetIdempotencyRecord(
      std::string_view id) const;

 protected:
  Connection& connection() const { return connection_; }

 private:
  Connection& connection_;
};

}  // namespace mutant::storage

#endif  // STORAGE_SNAPSHOT_H_
