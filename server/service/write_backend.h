#ifndef SERVER_SERVICE_WRITE_BACKEND_H_
#define SERVER_SERVICE_WRITE_BACKEND_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kubernetes/api/object.h"
#include "server/service/resource_transaction.h"
#include "storage/records.h"

namespace mutant::service {

// The origin of a custom resource's current body.
struct RevisionOrigin {
  // The last writer, recorded in history.
  std::string author;
  // Empty if the body was not written through the API.
  std::string action = {};
  // The revision number that all replicas assign, or 0 to take the next one.
  int64_t revision_number = 0;
};

// Where writes are committed: in the store, or with --ha on the custom
// resources. Implementations are in write/. Thread-safe.
class WriteBackend {
 public:
  virtual ~WriteBackend() = default;

  // Implements CommitChanges. `only_key` is null unless `write` modifies only
  // that resource.
  virtual absl::StatusOr<std::vector<ResourceChange>> Commit(
      const ServiceContext& context, const WriteOptions& options,
      const Key* only_key, WriteFunction write) = 0;

  // Call before reading `key` from the store, so that the read observes every
  // acknowledged write. Best effort.
  virtual void WaitForReplication(const ServiceContext& context,
                                  const Key& key) const = 0;

  // Returns the value that distinguishes `resource`, in etags, from an earlier
  // resource of the same name.
  virtual std::string_view GetEtagIdentity(
      const storage::Resource& resource) const = 0;

  // Returns the origin of `body`, which `cr` contains. `field_manager` is the
  // last writer of `cr` other than mutantd.
  virtual RevisionOrigin GetRevisionOrigin(
      const Object& cr, std::string_view body,
      const std::string& field_manager) const = 0;

  // Whether writes fail while the cluster is unreachable.
  virtual bool RequiresCluster() const = 0;
};

// Runs `write` and commits its changes, or replays the response to a repeated
// request ID. Commits nothing on error or with validate_only. `write` may run
// more than once.
absl::StatusOr<std::vector<ResourceChange>> CommitChanges(
    const ServiceContext& context, const WriteOptions& options,
    WriteFunction write);

// CommitChanges for a write that modifies only `key`.
absl::StatusOr<ResourceChange> CommitChange(
    const ServiceContext& context, const WriteOptions& options, const Key& key,
    absl::FunctionRef<absl::StatusOr<ResourceChange>(ResourceTransaction&)>
        write);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_WRITE_BACKEND_H_
