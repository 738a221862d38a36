#include "storage/snapshot.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "storage/connection.h"

namespace mutant::storage {
namespace {

using Row = Connection::Row;

constexpr std::string_view kRevisionColumns =
    "v.number, v.incarnation, v.body, v.author, v.action, v.time";

Key ReadKey(Row& row) {
  return {row.ReadText(), row.ReadText(), row.ReadText()};
}

Revision ReadRevision(Row& row) {
  return {row.ReadInt(),  row.ReadText(), row.ReadText(),
          row.ReadText(), row.ReadText(), row.ReadTime()};
}

void SelectResources(Connection& connection, std::string_view where_clause,
                     Connection::Values values, Snapshot::Visitor visit) {
  const std::string sql = absl::StrCat(
      "SELECT kind, namespace, name, ", kRevisionColumns,
      ", deleted, create_time, sequence, cr_uid, anchor, synced, offered, "
      "offered_after,"
      " status, status_revision, obstacle_reason, obstacle, token_digest, "
      "failed_bases, retry_count"
      " FROM resources r CROSS JOIN revisions v ON v.resource = r.id AND "
      "v.number = r.revision WHERE ",
      where_clause);
  connection.Query(sql, values, [&](Row& row) {
    return visit({.key = ReadKey(row),
                  .latest = ReadRevision(row),
                  .deleted = row.ReadInt() != 0,
                  .create_time = row.ReadTime(),
                  .sequence = row.ReadInt(),
                  .sync_cursor = {row.ReadText(), row.ReadText(), row.ReadInt(),
                                  row.ReadInt(), row.ReadInt()},
                  .sync_report = {row.ReadText(), row.ReadInt(), row.ReadText(),
                                  row.ReadText(), row.ReadText(),
                                  row.ReadText(), row.ReadInt()}});
  });
}

template <typename Reader>
auto SelectAll(Connection& connection, std::string_view sql,
               Connection::Values values, Reader read) {
  std::vector<decltype(read(std::declval<Row&>()))> rows;
  connection.Query(sql, values, [&](Row& row) {
    rows.push_back(read(row));
    return true;
  });
  return rows;
}

}  // namespace

std::optional<Resource> Snapshot::GetIncludingDeleted(const Key& key) const {
  std::optional<Resource> result;
  SelectResources(connection_, "kind = ? AND namespace = ? AND name = ?",
                  {key.kind, key.ns, key.name}, [&](Resource resource) {
                    result = std::move(resource);
                    return false;
                  });
  return result;
}

std::optional<Resource> Snapshot::Get(const Key& key) const {
  std::optional<Resource> result = GetIncludingDeleted(key);
  if (result.has_value() && result->deleted) result.reset();
  return result;
}

void Snapshot::Scan(const Key& after, Visitor visit) const {
  SelectResources(connection_,
                  "kind = ? AND (namespace, name) > (?, ?) AND NOT deleted "
                  "ORDER BY namespace, name",
                  {after.kind, after.ns, after.name}, visit);
}

void Snapshot::ScanChanges(const Key& filter, int64_t sequence,
                           Visitor visit) const {
  const bool is_single_key =
      !filter.kind.empty() && !filter.ns.empty() && !filter.name.empty();
  SelectResources(
      connection_,
      is_single_key
          ? "sequence > ? AND kind = ? AND namespace = ? AND name = ?"
          : "sequence > ? AND ? IN ('', kind) AND ? IN ('', namespace) AND "
            "? IN ('', name) ORDER BY sequence",
      {sequence, filter.kind, filter.ns, filter.name}, visit);
}

ChangeLogPosition Snapshot::GetHeadPosition() const {
  ChangeLogPosition head;
  connection_.Query("SELECT id, last_sequence FROM epochs ORDER BY rowid DESC",
                    {}, [&](Row& row) {
                      head = {row.ReadText(), row.ReadInt()};
                      return false;
                    });
  return head;
}

bool Snapshot::CanResume(const ChangeLogPosition& position) const {
  return connection_.QueryInt(
             "SELECT 1 FROM epochs, store WHERE epochs.id = ? AND ? BETWEEN "
             "swept_sequence AND last_sequence",
             {position.epoch, position.sequence}) != 0;
}

void Snapshot::ScanRevisions(const Key& key, int64_t max_number,
                             absl::FunctionRef<bool(Revision)> visit) const {
  connection_.Query(
      absl::StrCat("SELECT ", kRevisionColumns,
                   " FROM resources r JOIN revisions v ON v.resource = r.id"
                   " WHERE kind = ? AND namespace = ? AND name = ? AND number "
                   "<= ? ORDER BY number DESC"),
      {key.kind, key.ns, key.name, max_number},
      [&](Row& row) { return visit(ReadRevision(row)); });
}

std::optional<Revision> Snapshot::GetRevision(const Key& key,
                                              int64_t number) const {
  std::optional<Revision> result;
  ScanRevisions(key, number, [&](Revision revision) {
    if (revision.number == number) result = std::move(revision);
    return false;
  });
  return result;
}

std::vector<Key> Snapshot::ListKeys() const {
  return SelectAll(
      connection_,
      "SELECT kind, namespace, name FROM resources WHERE NOT deleted"
      " UNION SELECT kind, namespace, name FROM deletions",
      {}, ReadKey);
}

std::vector<PendingDeletion> Snapshot::ListPendingDeletions(
    const Key& key) const {
  return SelectAll(connection_,
                   "SELECT incarnation, cr_uid, orphan FROM deletions WHERE "
                   "kind = ? AND namespace = ? AND name = ?",
                   {key.kind, key.ns, key.name}, [](Row& row) {
                     return PendingDeletion{row.ReadText(), row.ReadText(),
                                            row.ReadInt() != 0};
                   });
}

std::vector<std::string> Snapshot::ListClusterIds(std::string_view kind) const {
  return SelectAll(
      connection_,
      "SELECT DISTINCT anchor FROM resources WHERE kind = ? AND anchor != ''",
      {kind}, [](Row& row) { return row.ReadText(); });
}

std::vector<Key> Snapshot::FindKeysByTokenDigest(
    std::string_view token_digest) const {
  return SelectAll(connection_,
                   "SELECT kind, namespace, name FROM resources WHERE "
                   "token_digest = ? AND token_digest != ''",
                   {token_digest}, ReadKey);
}

std::optional<IdempotencyRecord> Snapshot::GetIdempotencyRecord(
    std::string_view id) const {
  std::optional<IdempotencyRecord> result;
  connection_.Query("SELECT request_digest, answer FROM receipts WHERE id = ?",
                    {id}, [&](Row& row) {
                      result = {row.ReadText(), row.ReadText()};
                      return false;
                    });
  return result;
}

}  // namespace mutant::storage
