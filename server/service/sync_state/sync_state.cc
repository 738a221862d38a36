#include "server/service/sync_state/sync_state.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "manifest/json/json.h"
#include "server/planner/metadata_keys.h"
#include "server/service/revisions.h"
#include "server/service/sync_state/three_way_merge.h"

namespace mutant::service {
namespace {

using storage::Durability;
using storage::Resource;
using storage::Revision;
using storage::Transaction;

SyncState ReadSyncState(const storage::Snapshot& snapshot, const Key& key) {
  return {snapshot.GetIncludingDeleted(key).value_or(Resource{key}),
          snapshot.ListPendingDeletions(key)};
}

absl::Status WriteIfCurrent(
    const ServiceContext& context, const Resource& expected,
    Durability durability,
    absl::FunctionRef<void(Transaction&, Resource&)> write,
    absl::Status mismatch_status = absl::OkStatus()) {
  return context.store.Write(durability, [&](Transaction& transaction) {
    std::optional<Resource> resource =
        transaction.GetIncludingDeleted(expected.key);
    if (!resource.has_value() || resource->deleted != expected.deleted ||
        resource->latest.incarnation != expected.latest.incarnation) {
      return mismatch_status;
    }
    write(transaction, *resource);
    return absl::OkStatus();
  });
}

// Returns the latest revision known to have been in both the store and the CR.
std::optional<Revision> FindMergeBase(const storage::Snapshot& snapshot,
                                      const Resource& resource,
                                      const PushedRevision& pushed_revision) {
  std::optional<Revision> base;
  if (pushed_revision.incarnation == resource.latest.incarnation &&
      pushed_revision.revision > resource.sync_cursor.synced_revision) {
    snapshot.ScanRevisions(
        resource.key, pushed_revision.revision, [&](Revision revision) {
          if (revision.number <= resource.sync_cursor.synced_revision ||
              revision.incarnation != pushed_revision.incarnation)
            return false;
          if (revision.time > pushed_revision.time) return true;
          base = std::move(revision);
          return false;
        });
  }
  return base.has_value()
             ? base
             : snapshot.GetRevision(resource.key,
                                    resource.sync_cursor.synced_revision);
}

// Returns the conflicting fields. Updates the synced and pushed revision
// numbers only in `resource`; the caller stores them.
std::vector<std::string> MergeCustomResource(const ServiceContext& context,
                                             Transaction& transaction,
                                             Resource& resource,
                                             const CustomResourceSnapshot& cr) {
  const absl::Time now = context.Now();
  storage::SyncCursor& cursor = resource.sync_cursor;
  const Revision local = resource.latest;
  const std::optional<Revision> base =
      FindMergeBase(transaction, resource, cr.pushed_revision);
  if (base.has_value() && cr.body == base->body) {
    // An unconfirmed push may still be applied, so equal bodies do not prove
    // that the CR is in sync. Only another push does.
    const bool push_unconfirmed = cursor.sent_revision > base->number;
    cursor.synced_revision = cr.body == local.body && !push_unconfirmed
                                 ? local.number
                                 : base->number;
    return {};
  }
  if (cr.body == local.body) {
    cursor.synced_revision = local.number;
    return {};
  }

  const Json remote = ParseJsonOrNull(cr.body);
  AppendRevision(transaction, resource, remote,
                 {.number = cr.origin.revision_number,
                  .body = cr.body,
                  .author = cr.origin.author,
                  .action = cr.origin.action.empty() ? "edit in the cluster"
                                                     : cr.origin.action},
                 now);
  cursor.synced_revision = resource.latest.number;
  if (base.has_value() && local.body == base->body) return {};

  MergeResult merged = MergeBodies(
      GetKind(resource.key),
      base.has_value() ? ParseJsonOrNull(base->body) : Json(),
      ParseJsonOrNull(local.body), remote, context.git_tracking_label);
  if (merged.body != remote) {
    AppendRevision(transaction, resource, merged.body,
                   {.body = PrintJson(merged.body),
                    .author = local.author,
                    .action = "merge"},
                   now);
    // A client waiting for `local` must not use the CR's pre-merge status.
    cursor.sent_revision = resource.latest.number;
  }
  return std::move(merged.conflicts);
}

}  // namespace

PushedRevision PushedRevision::FromRevision(const Revision& revision) {
  return {revision.incarnation, revision.number, revision.time};
}

PushedRevision PushedRevision::Parse(std::string_view text) {
  const std::vector<std::string_view> parts = absl::StrSplit(text, '/');
  int64_t revision = 0;
  int64_t micros = 0;
  if (parts.size() != 3 || !absl::SimpleAtoi(parts[1], &revision) ||
      !absl::SimpleAtoi(parts[2], &micros))
    return {};
  return {std::string(parts[0]), revision, absl::FromUnixMicros(micros)};
}

std::string PushedRevision::Serialize() const {
  return absl::StrCat(incarnation, "/", revision, "/",
                      absl::ToUnixMicros(time));
}

const storage::PendingDeletion* SyncState::FindDeletion(
    const CustomResourceSnapshot& cr) const {
  const auto it = std::ranges::find_if(
      deletions, [&](const storage::PendingDeletion& deletion) {
        return deletion.cr_uid.empty()
                   ? deletion.incarnation == cr.pushed_revision.incarnation
                   : deletion.cr_uid == cr.uid;
      });
  return it == deletions.end() ? nullptr : &*it;
}

absl::StatusOr<SyncState> LoadSyncState(const ServiceContext& context,
                                        const Key& key) {
  SyncState sync_state;
  RETURN_IF_ERROR(context.store.Read([&](const storage::Snapshot& snapshot) {
    sync_state = ReadSyncState(snapshot, key);
    if (const int64_t synced = sync_state.resource.sync_cursor.synced_revision;
        synced > 0 && synced != sync_state.resource.latest.number) {
      sync_state.synced_body =
          snapshot.GetRevision(key, synced).value_or(Revision()).body;
    }
  }));
  return sync_state;
}

absl::StatusOr<std::optional<Revision>> LoadLastSyncedRevision(
    const ServiceContext& context, const Key& key, const Object& cr) {
  const PushedRevision pushed_revision = PushedRevision::Parse(
      GetValueOrEmpty(cr.annotations, planner::kRevisionAnnotation));
  std::optional<Revision> revision;
  RETURN_IF_ERROR(context.store.Read([&](const storage::Snapshot& snapshot) {
    if (const std::optional<Resource> resource = snapshot.Get(key);
        resource.has_value() && resource->sync_cursor.cr_uid == cr.uid)
      revision = FindMergeBase(snapshot, *resource, pushed_revision);
  }));
  if (revision.has_value() && revision->time < pushed_revision.time)
    revision.reset();
  return revision;
}

absl::StatusOr<ImportResult> ImportCustomResource(
    const ServiceContext& context, const SyncState& sync_state,
    const CustomResourceSnapshot& cr) {
  // Only a new link must be durable. Other imports can be repeated from the CR.
  const Durability durability = sync_state.resource.sync_cursor.cr_uid == cr.uid
                                    ? Durability::kNoFsync
                                    : Durability::kDurable;
  ImportResult result;
  RETURN_IF_ERROR(
      context.store.Write(durability, [&](Transaction& transaction) {
        const SyncState current =
            ReadSyncState(transaction, sync_state.resource.key);
        Resource& resource = result.resource = current.resource;
        if (current.FindDeletion(cr) != nullptr) return absl::OkStatus();
        if (IsAbsent(resource)) {
          AppendRevision(
              transaction, resource, ParseJsonOrNull(cr.body),
              {.number = cr.origin.revision_number,
               .incarnation = cr.uid,
               .body = cr.body,
               .author = cr.origin.author,
               .action =
                   cr.origin.action.empty() ? "import" : cr.origin.action},
              context.Now());
          resource.sync_cursor.synced_revision = resource.latest.number;
        } else {
          result.conflicts =
              MergeCustomResource(context, transaction, resource, cr);
        }
        resource.sync_cursor.cr_uid = cr.uid;
        if (!cr.cluster_id.empty())
          resource.sync_cursor.cluster_id = cr.cluster_id;
        if (resource.sync_cursor != current.resource.sync_cursor)
          transaction.SetSyncCursor(resource.key, resource.sync_cursor);
        return absl::OkStatus();
      }));
  return result;
}

absl::Status RecordPushAttempt(const ServiceContext& context,
                               const Resource& resource, int64_t revision,
                               int64_t cluster_version) {
  // The first push must be recorded durably, so that a delete after power loss
  // also deletes the CR.
  return WriteIfCurrent(
      context, resource,
      resource.sync_cursor.cr_uid.empty() ? Durability::kDurable
                                          : Durability::kNoFsync,
      [&](Transaction& transaction, Resource& current) {
        if (current.sync_cursor.sent_revision == 0)
          current.sync_cursor.resource_version_before_create = cluster_version;
        current.sync_cursor.sent_revision = revision;
        transaction.SetSyncCursor(current.key, current.sync_cursor);
      },
      absl::AbortedError("the resource was deleted concurrently"));
}

absl::Status RecordCustomResourceDeleted(const ServiceContext& context,
                                         const Resource& resource) {
  return WriteIfCurrent(context, resource, Durability::kNoFsync,
                        [&](Transaction& transaction, Resource& current) {
                          MarkResourceDeleted(transaction, current,
                                              "the cluster", context.Now());
                        });
}

absl::Status UpdateReport(const ServiceContext& context,
                          const Resource& resource, Durability durability,
                          absl::FunctionRef<void(Resource&)> edit) {
  return WriteIfCurrent(
      context, resource, durability,
      [&](Transaction& transaction, Resource& current) {
        const storage::SyncReport before = current.sync_report;
        edit(current);
        if (current.sync_report != before)
          transaction.SetSyncReport(current.key, current.sync_report);
      });
}

absl::Status RecordDeletionComplete(const ServiceContext& context,
                                    const Key& key,
                                    const storage::PendingDeletion& deletion) {
  return context.store.Write(
      Durability::kNoFsync, [&](Transaction& transaction) {
        transaction.RemovePendingDeletion(key, deletion.incarnation);
        return absl::OkStatus();
      });
}

absl::Status UnlinkCustomResources(const ServiceContext& context,
                                   std::string_view kind,
                                   std::string_view cluster_id) {
  return context.store.Write(Durability::kDurable,
                             [&](Transaction& transaction) {
                               transaction.ResetSyncCursors(kind, cluster_id);
                               return absl::OkStatus();
                             });
}

absl::Status DeleteExpiredRows(const ServiceContext& context) {
  return context.store.Write(Durability::kNoFsync,
                             [&](Transaction& transaction) {
                               transaction.DeleteExpiredRows(context.Now());
                               return absl::OkStatus();
                             });
}

}  // namespace mutant::service
