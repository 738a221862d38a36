#include "storage/transaction.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "storage/connection.h"

namespace mutant::storage {

void Transaction::AppendRevision(Resource& resource, Revision revision,
                                 std::string_view base) {
  if (resource.deleted || resource.latest.number == 0)
    resource.create_time = revision.time;
  resource.deleted = false;
  WriteRevision(resource, std::move(revision), base);
}

void Transaction::Delete(Resource& resource, Revision revision) {
  resource.sync_cursor = {};
  resource.sync_report = {};
  resource.deleted = true;
  SetSyncCursor(resource.key, resource.sync_cursor);
  SetSyncReport(resource.key, resource.sync_report);
  WriteRevision(resource, std::move(revision), std::nullopt);
}

void Transaction::WriteRevision(Resource& resource, Revision revision,
                                std::optional<std::string_view> base) {
  const Key& key = resource.key;
  revision.number = std::max(revision.number, resource.latest.number + 1);
  resource.sequence = ++sequence_;

  int64_t id = 0;
  int64_t base_number = 0;
  std::string old_base;
  connection().Query(
      "SELECT id, base_number, base FROM resources WHERE kind = ? AND "
      "namespace = ? AND name = ?",
      {key.kind, key.ns, key.name}, [&](Connection::Row& row) {
        id = row.ReadInt();
        base_number = row.ReadInt();
        old_base = row.ReadText();
        return false;
      });
  if (id == 0) {
    connection().Execute(
        "INSERT INTO resources (kind, namespace, name, revision, sequence, "
        "deleted, create_time, base, base_number)"
        " VALUES (?, ?, ?, ?, ?, 0, ?, ?, 0)",
        {key.kind, key.ns, key.name, revision.number, resource.sequence,
         absl::ToUnixMicros(resource.create_time), base.value_or("")});
    id = connection().QueryInt("SELECT last_insert_rowid()");
  } else {
    if (base.value_or(old_base) != old_base) {
      ++base_number;
      connection().Execute(
          "UPDATE revisions SET ends_base = 1 WHERE resource = ? AND number = "
          "?",
          {id, resource.latest.number});
    }
    connection().Execute(
        "UPDATE resources SET revision = ?, sequence = ?, deleted = ?, "
        "create_time = ?, base = ?, base_number = ? WHERE id = ?",
        {revision.number, resource.sequence, resource.deleted ? 1 : 0,
         absl::ToUnixMicros(resource.create_time), base.value_or(old_base),
         base_number, id});
  }

  if (revision.number > kMaxRetainedRevisions) {
    connection().Execute(
        "DELETE FROM revisions WHERE resource = ? AND number <= ?"
        " AND NOT (ends_base AND base_number > ?) AND number NOT BETWEEN ? AND "
        "?",
        {id, revision.number - kMaxRetainedRevisions,
         base_number - kMaxRetainedBases, resource.sync_cursor.synced_revision,
         std::max(resource.sync_cursor.synced_revision,
                  resource.sync_cursor.sent_revision)});
  }
  connection().Execute(
      "INSERT INTO revisions VALUES (?, ?, ?, 0, ?, ?, ?, ?, ?)",
      {id, revision.number, base_number, revision.incarnation, revision.author,
       revision.action, absl::ToUnixMicros(revision.time), revision.body});
  resource.latest = std::move(revision);
  events_.push_back({key, /*needs_sync=*/true});
}

void Transaction::SetSyncCursor(const Key& key, const SyncCursor& cursor) {
  connection().Execute(
      "UPDATE resources SET cr_uid = ?, anchor = ?, synced = ?, offered = ?, "
      "offered_after = ?"
      " WHERE kind = ? AND namespace = ? AND name = ?",
      {cursor.cr_uid, cursor.cluster_id, cursor.synced_revision,
       cursor.sent_revision, cursor.resource_version_before_create, key.kind,
       key.ns, key.name});
}

void Transaction::SetSyncReport(const Key& key, const SyncReport& report) {
  connection().Execute(
      "UPDATE resources SET sequence = ?, status = ?, status_revision = ?, "
      "obstacle_reason = ?, obstacle = ?, token_digest = ?, failed_bases = ?, "
      "retry_count = ?"
      " WHERE kind = ? AND namespace = ? AND name = ?",
      {++sequence_, report.status, report.revision, report.sync_error_reason,
       report.sync_error_message, report.token_digest, report.failed_bases,
       report.retry_count, key.kind, key.ns, key.name});
  events_.push_back({key});
}

void Transaction::RequestRetry(Resource& resource) {
  ++resource.sync_report.retry_count;
  resource.sync_report.revision = 0;
  SetSyncReport(resource.key, resource.sync_report);
  events_.back().needs_sync = true;
}

void Transaction::ResetSyncCursors(std::string_view kind,
                                   std::string_view cluster_id) {
  connection().Execute(
      "UPDATE resources SET cr_uid = '', anchor = '', synced = 0, offered = 0, "
      "status = '', status_revision = 0"
      " WHERE kind = ? AND anchor = ?",
      {kind, cluster_id});
}

void Transaction::AddPendingDeletion(const Key& key,
                                     const PendingDeletion& deletion,
                                     absl::Time now) {
  connection().Execute(
      "INSERT OR REPLACE INTO deletions VALUES (?, ?, ?, ?, ?, ?, ?)",
      {key.kind, key.ns, key.name, deletion.incarnation, deletion.cr_uid,
       deletion.orphan ? 1 : 0, absl::ToUnixMicros(now)});
}

void Transaction::RemovePendingDeletion(const Key& key,
                                        std::string_view incarnation) {
  connection().Execute(
      "DELETE FROM deletions WHERE kind = ? AND namespace = ? AND name = ? AND "
      "incarnation = ?",
      {key.kind, key.ns, key.name, incarnation});
  events_.push_back({key});
}

void Transaction::PutIdempotencyRecord(std::string_view id,
                                       const IdempotencyRecord& record,
                                       absl::Time now) {
  connection().Execute(
      "INSERT INTO receipts VALUES (?, ?, ?, ?)",
      {id, record.request_digest, absl::ToUnixMicros(now), record.response});
  connection().Execute(
      "DELETE FROM receipts WHERE rowid <= last_insert_rowid() - ?",
      {kMaxIdempotencyRecords});
}

void Transaction::DeleteExpiredRows(absl::Time now) {
  const int64_t cutoff_micros =
      absl::ToUnixMicros(now - kDeletedResourceRetention);
  constexpr std::string_view kExpiredResourcesClause =
      " FROM resources r WHERE deleted AND (SELECT time FROM revisions WHERE "
      "resource = r.id AND number = r.revision) < ?";
  const int64_t max_purged_sequence = connection().QueryInt(
      absl::StrCat("SELECT max(sequence)", kExpiredResourcesClause),
      {cutoff_micros});
  if (max_purged_sequence > 0) {
    connection().Execute(
        "UPDATE store SET swept_sequence = max(swept_sequence, ?)",
        {max_purged_sequence});
    connection().Execute(
        absl::StrCat("DELETE FROM resources WHERE id IN (SELECT id",
                     kExpiredResourcesClause, ")"),
        {cutoff_micros});
    connection().Execute(
        "DELETE FROM revisions WHERE resource NOT IN (SELECT id FROM "
        "resources)");
  }
  connection().Execute("DELETE FROM deletions WHERE cr_uid = '' AND time < ?",
                       {cutoff_micros});
  connection().Execute("DELETE FROM receipts WHERE time < ?",
                       {absl::ToUnixMicros(now - kIdempotencyRecordRetention)});
  connection().Execute(
      "DELETE FROM epochs WHERE rowid <= (SELECT max(rowid) FROM epochs) - "
      "100");
}

}  // namespace mutant::storage
