// The store's record types. The store treats bodies and statuses as opaque.

#ifndef STORAGE_RECORDS_H_
#define STORAGE_RECORDS_H_

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace mutant::storage {

struct Key {
  std::string kind;
  std::string ns;
  std::string name;

  // Uses this key as a filter for `key`. An empty field matches any value.
  bool Matches(const Key& key) const {
    return (kind.empty() || kind == key.kind) && (ns.empty() || ns == key.ns) &&
           (name.empty() || name == key.name);
  }

  friend auto operator<=>(const Key&, const Key&) = default;
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const Key& key) {
    sink.Append(absl::StrCat(key.kind, " ", key.ns, "/", key.name));
  }
};

// One version of a resource.
struct Revision {
  // Starts at 1 for each key, and is not reset when the resource is deleted.
  int64_t number = 0;
  // The resource's UID. Changes when the key is deleted and recreated.
  std::string incarnation = {};
  std::string body = {};
  std::string author = {};
  // A human-readable description of the change.
  std::string action = {};
  absl::Time time = {};
};

// The sync progress between a resource and its custom resource (CR). Revisions
// from `synced_revision` to `sent_revision` are never pruned from history.
struct SyncCursor {
  // Empty until the CR is known to exist.
  std::string cr_uid;
  // Identifies the cluster in which the CR was observed, by the UID of the
  // CRD or, if that is unreadable, of the Namespace.
  std::string cluster_id;
  // The last revision that the CR is known to have contained.
  int64_t synced_revision = 0;
  // The latest revision sent to the API server, which may have applied it.
  int64_t sent_revision = 0;
  // The cluster's resourceVersion just before the first attempt to create the
  // CR.
  int64_t resource_version_before_create = 0;

  friend bool operator==(const SyncCursor&, const SyncCursor&) = default;
};

// The results of syncing a resource.
struct SyncReport {
  std::string status;
  // The revision that `status` describes.
  int64_t revision = 0;
  // Why the resource and its CR are out of sync: a machine-readable reason and
  // a human-readable message.
  std::string sync_error_reason;
  std::string sync_error_message;
  // The digest of the resource-scoped token.
  std::string token_digest;
  // Space-separated digests of the bases that failed or were rolled back from.
  std::string failed_bases = {};
  // Incremented to make the controller retry rejected writes at once.
  int64_t retry_count = 0;

  friend bool operator==(const SyncReport&, const SyncReport&) = default;
};

struct Resource {
  Key key;
  Revision latest = {};
  // A deleted resource remains as a tombstone for kDeletedResourceRetention, so
  // that watchers observe the deletion and its history stays readable.
  bool deleted = false;
  absl::Time create_time = {};
  // The store-wide sequence number of the last change to the revision or to
  // `sync_report`.
  int64_t sequence = 0;
  SyncCursor sync_cursor = {};
  SyncReport sync_report = {};
};

// A CR that must be deleted because its resource was deleted. It is stored
// apart from the resource, so that a delete followed by a create of the same
// name is never coalesced into an update.
struct PendingDeletion {
  std::string incarnation;
  // Empty if the CR's creation was requested but never confirmed.
  std::string cr_uid;
  // Whether to orphan the CR's children instead of deleting them.
  bool orphan = false;
};

// The response to a write request, stored so that a retry returns the same one.
struct IdempotencyRecord {
  std::string request_digest;
  std::string response;
};

// A position in the store's change sequence. Each server run that writes starts
// a new epoch, so a position that a restore rolled back can be detected.
struct ChangeLogPosition {
  std::string epoch;
  int64_t sequence = 0;
};

}  // namespace mutant::storage

#endif  // STORAGE_RECORDS_H_
