#ifndef SERVER_SERVICE_WRITE_LOCAL_WRITE_BACKEND_H_
#define SERVER_SERVICE_WRITE_LOCAL_WRITE_BACKEND_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kubernetes/api/object.h"
#include "server/service/resource_transaction.h"
#include "server/service/service_context.h"
#include "server/service/write_backend.h"
#include "storage/records.h"

namespace mutant::service {

// Commits each write to the store in one durable transaction. The controller
// pushes it to the cluster afterwards.
class LocalWriteBackend final : public WriteBackend {
 public:
  absl::StatusOr<std::vector<ResourceChange>> Commit(
      const ServiceContext& context, const WriteOptions& options,
      const Key* only_key, WriteFunction write) override;
  void WaitForReplication(const ServiceContext& /*context*/,
                          const Key& /*key*/) const override {}
  std::string_view GetEtagIdentity(
      const storage::Resource& resource) const override {
    return resource.latest.incarnation;
  }
  RevisionOrigin GetRevisionOrigin(
      const Object& /*cr*/, std::string_view /*body*/,
      const std::string& field_manager) const override {
    return {field_manager};
  }
  bool RequiresCluster() const override { return false; }
};

}  // namespace mutant::service

#endif  // SERVER_SERVICE_WRITE_LOCAL_WRITE_BACKEND_H_
