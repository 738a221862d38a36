// The types and checks that all writes through the API share.

#ifndef SERVER_SERVICE_RESOURCE_TRANSACTION_H_
#define SERVER_SERVICE_RESOURCE_TRANSACTION_H_

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "manifest/json/json.h"
#include "server/service/change_notifier.h"
#include "server/service/progress.h"
#include "server/service/service_context.h"
#include "storage/records.h"
#include "storage/snapshot.h"

namespace mutant::service {

// The identity and authorization callbacks of a writer.
struct Author {
  // Recorded in history.
  std::string name;
  // Unique per caller. Scopes request IDs, so that callers cannot collide.
  std::string identity = {};
  // Optional checks that run inside the transaction, for each resource that is
  // opened and each changed body that is saved. An error fails the write.
  std::function<absl::Status(const storage::Resource&)> authorize_open = {};
  std::function<absl::Status(const Json& before, const Json& after)>
      authorize_save = {};
};

struct WriteOptions {
  Author author;
  std::string request_id = {};
  // Digest of the whole request, to detect reuse of `request_id`.
  std::string request_digest = {};
  bool validate_only = false;
  // With --ha, no write is sent after the call is cancelled or has timed out.
  CallContext call_context = {};
  // With --ha, wait for this replica's store to contain the write. The
  // controller must pass false, because it is what updates the store.
  bool wait_for_replication = true;

  // Returns "" without a request ID or with validate_only: nothing is recorded.
  std::string ComputeIdempotencyKey() const;
};

// The result of a write to one resource.
struct ResourceChange {
  // Values match the proto enum Outcome.
  enum Outcome { kCreated = 1, kConfigured, kUnchanged, kDeleted };

  Key key;
  Outcome outcome = kUnchanged;
  std::string incarnation = {};
  int64_t revision = 0;
  std::string etag = {};
  Progress progress = {};
  std::vector<std::string> retained = {};
  // Operation-specific response data. See the function that returns the change.
  Json detail = {};
  // Human-readable remarks on what the write did.
  std::vector<std::string> notes = {};
  // With validate_only, the body that would be stored. Null if the resource
  // would be deleted.
  Json dry_run_body = {};
};

// A resource as read by a ResourceTransaction.
struct LoadedResource {
  storage::Resource resource;
  // Null if the resource does not exist.
  Json body;

  bool exists() const { return !body.is_null(); }
};

// The read-modify-write interface of all writes. Centrally enforces scope,
// authorization, etags, git ownership and size limits. Not thread-safe.
class ResourceTransaction {
 public:
  ResourceTransaction(const ServiceContext& context,
                      const WriteOptions& options)
      : context_(context),
        author_(options.author),
        validate_only_(options.validate_only) {}
  virtual ~ResourceTransaction() = default;

  // ABORTED: `etag` is non-empty and differs from the resource's etag.
  absl::StatusOr<LoadedResource> Open(const Key& key, std::string_view etag);
  // Like Open, but returns NOT_FOUND if the resource does not exist.
  absl::StatusOr<LoadedResource> OpenExisting(const Key& key,
                                              std::string_view etag);

  // Appends a revision unless `body` equals the stored body. `action` is
  // recorded in history.
  absl::StatusOr<ResourceChange> Save(LoadedResource& loaded, const Json& body,
                                      std::string action);
  // Like Save, and sets ResourceChange::detail to the resulting manifest.
  absl::StatusOr<ResourceChange> SaveWithManifest(LoadedResource& loaded,
                                                  const Json& body,
                                                  std::string action);
  absl::StatusOr<ResourceChange> Delete(LoadedResource& loaded, bool orphan);

  // If the cluster has rejected a write for the resource, makes the controller
  // attempt it
  // again without waiting for its backoff.
  void RetryIfRejected(LoadedResource& loaded);

  // Reads data that Open does not return, such as history.
  virtual absl::Status Read(
      absl::FunctionRef<void(const storage::Snapshot&)> read) = 0;
  // Whether the opened resource has an idempotency record for this request.
  virtual bool IsAlreadyCommitted(const Key& /*key*/) const { return false; }
  void SkipEtagCheck(const Key& key) { etag_exempt_keys_.insert(key); }

 private:
  // For an absent resource, the result has only the key or is marked deleted.
  virtual absl::StatusOr<storage::Resource> LoadResource(const Key& key) = 0;
  virtual absl::Status WriteRevision(LoadedResource& loaded, const Json& body,
                                     storage::Revision revision) = 0;
  virtual void RequestRetry(LoadedResource& loaded) = 0;
  virtual void RemoveResource(storage::Resource& resource,
                              const std::string& author, bool orphan) = 0;

  ResourceChange MakeChange(const storage::Resource& resource,
                            ResourceChange::Outcome outcome,
                            const Json& body) const;

  const ServiceContext& context_;
  const Author& author_;
  const bool validate_only_;
  std::set<Key> etag_exempt_keys_;
};

using WriteFunction =
    absl::FunctionRef<absl::StatusOr<std::vector<ResourceChange>>(
        ResourceTransaction&)>;

}  // namespace mutant::service

#endif  // SERVER_SERVICE_RESOURCE_TRANSACTION_H_
