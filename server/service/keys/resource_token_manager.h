#ifndef SERVER_SERVICE_KEYS_RESOURCE_TOKEN_MANAGER_H_
#define SERVER_SERVICE_KEYS_RESOURCE_TOKEN_MANAGER_H_

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/service/resource_transaction.h"
#include "server/service/service_context.h"
#include "storage/records.h"

namespace mutant::service {

// Manages resource tokens, the bearer tokens that are scoped to one resource.
// A token is stored only in its Secret. The store has its digest, so that
// authentication works while the cluster is unreachable. Thread-safe.
class ResourceTokenManager {
 public:
  explicit ResourceTokenManager(const ServiceContext& context)
      : context_(context) {}

  // Returns a new token and invalidates the old one. With validate_only,
  // returns "" and changes nothing.
  // FAILED_PRECONDITION: the Secret is missing or the resource does not own it.
  // UNAVAILABLE: no API server response; retry with the same request ID.
  absl::StatusOr<std::string> Rotate(const WriteOptions& options,
                                     const Key& key, std::string_view etag);

  // Records the token digest and resourceVersion that the controller observed
  // in the Secret. Pass "" and 0 if the Secret does not exist.
  absl::Status ObserveSecret(const storage::Resource& resource,
                             const std::string& digest,
                             int64_t resource_version);

 private:
  struct RotationFence {
    int64_t min_resource_version;
    absl::Time expires_at;
  };

  absl::StatusOr<std::string> RotateInSecret(const storage::Resource& resource,
                                             const WriteOptions& options);
  absl::Status StoreDigest(const storage::Resource& resource,
                           const std::string& digest)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const ServiceContext& context_;
  absl::Mutex mutex_;
  // Recent rotations, so that a stale watch event cannot restore an old digest.
  std::map<Key, RotationFence> fences_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mutant::service

#endif  // SERVER_SERVICE_KEYS_RESOURCE_TOKEN_MANAGER_H_
