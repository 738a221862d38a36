#ifndef SERVER_SERVICE_WRITE_WRITE_LOG_H_
#define SERVER_SERVICE_WRITE_WRITE_LOG_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kubernetes/api/object.h"

namespace mutant::service {

// With --ha, the annotation in which replicas record their writes to a custom
// resource. It is updated atomically with the resource, in the same request.
struct WriteLog {
  // Truncated digests keep the annotation small enough to send with every
  // write.
  struct IdempotencyRecord {
    static IdempotencyRecord Create(std::string_view idempotency_key,
                                    std::string_view request_digest,
                                    int64_t outcome, std::string_view etag);

    bool MatchesRequest(std::string_view request_digest) const;

    std::string key_prefix;
    std::string request_digest_prefix;
    int64_t outcome = 0;
    // Empty for a create, since the UID is not known beforehand.
    std::string etag;
  };

  // These five fields describe the latest write.
  int64_t revision = 0;
  int64_t generation = 0;
  std::string body_digest = {};
  std::string author = {};
  std::string action = {};
  // The records of the last 1,024 writes that had a request ID, oldest first.
  // Each is a
  // space and 36 characters.
  std::string idempotency_records = {};

  static WriteLog FromCustomResource(const Object& cr);
  // Omits the oldest records that would make the result longer than
  // `max_bytes`.
  std::string Serialize(size_t max_bytes) const;

  // Returns the revision number that all replicas assign to `cr`. It includes
  // spec edits made directly in the cluster since the latest logged write.
  int64_t ComputeRevision(const Object& cr) const;
  void AddRecord(const IdempotencyRecord& record);
  std::optional<IdempotencyRecord> FindRecord(
      std::string_view idempotency_key) const;
};

}  // namespace mutant::service

#endif  // SERVER_SERVICE_WRITE_WRITE_LOG_H_
