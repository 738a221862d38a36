#ifndef SERVER_SERVICE_WRITE_REPLICATED_WRITE_BACKEND_H_
#define SERVER_SERVICE_WRITE_REPLICATED_WRITE_BACKEND_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kubernetes/api/object.h"
#include "server/service/resource_transaction.h"
#include "server/service/service_context.h"
#include "server/service/write/keyed_mutex.h"
#include "server/service/write_backend.h"
#include "storage/records.h"

namespace mutant::service {

// The backend for --ha. The custom resource is the source of truth, and the
// store is this replica's index of it. Only the controller writes resources to
// the store.
class ReplicatedWriteBackend final : public WriteBackend {
 public:
  // Validates all changes, then commits each with one compare-and-swap on its
  // custom resource. UNAVAILABLE: the API server did not respond and the
  // outcome is unknown, or earlier writes to `only_key` did not complete in
  // time. ABORTED: conflicts persisted until the retry timeout.
  absl::StatusOr<std::vector<ResourceChange>> Commit(
      const ServiceContext& context, const WriteOptions& options,
      const Key* only_key, WriteFunction write) override;

  // Waits briefly for the store to reflect the live custom resource.
  void WaitForReplication(const ServiceContext& context,
                          const Key& key) const override;

  // Incarnation IDs are local to a store, so replicas use the CR's UID.
  std::string_view GetEtagIdentity(
      const storage::Resource& resource) const override {
    return resource.sync_cursor.cr_uid;
  }

  RevisionOrigin GetRevisionOrigin(
      const Object& cr, std::string_view body,
      const std::string& field_manager) const override;
  bool RequiresCluster() const override { return true; }

 private:
  // Serializes this replica's writes to a resource, so that they conflict only
  // with those of other replicas.
  KeyedMutex write_mutex_;
};

}  // namespace mutant::service

#endif  // SERVER_SERVICE_WRITE_REPLICATED_WRITE_BACKEND_H_
