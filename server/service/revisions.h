#ifndef SERVER_SERVICE_REVISIONS_H_
#define SERVER_SERVICE_REVISIONS_H_

#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/service/service_context.h"
#include "storage/records.h"
#include "storage/transaction.h"

namespace mutant::service {

// Appends `revision` with the time `now`. `revision.body` must be `body`
// serialized. An empty `revision.incarnation` defaults to the resource's.
void AppendRevision(storage::Transaction& transaction,
                    storage::Resource& resource, const Json& body,
                    storage::Revision revision, absl::Time now);

// The action of a rollback, followed by the restored revision's number.
// AppendRevision adds the base that a rollback replaces to
// SyncReport::failed_bases.
inline constexpr std::string_view kRollbackActionPrefix = "roll back to ";

// Returns the whole spec for a kind that has no base field.
const Json& GetBase(const Key& key, const Json& body);

// Whether SyncReport::failed_bases has the base of `body`.
bool HasBaseFailed(const storage::Resource& resource, const Json& body);

// Adds the latest base to SyncReport::failed_bases, or removes it, if the
// report's status describes the latest revision and shows whether that base
// works.
void RecordBaseHealth(storage::Resource& resource);

// The action of the revision that MarkResourceDeleted appends.
inline constexpr char kDeleteAction[] = "delete";

// Marks `resource` as deleted and records the deletion in its history.
void MarkResourceDeleted(storage::Transaction& transaction,
                         storage::Resource& resource, std::string author,
                         absl::Time now);

// Whether the resource was never stored or is deleted.
inline bool IsAbsent(const storage::Resource& resource) {
  return resource.deleted || resource.latest.number == 0;
}

}  // namespace mutant::service

#endif  // SERVER_SERVICE_REVISIONS_H_
