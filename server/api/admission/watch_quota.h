#ifndef SERVER_API_ADMISSION_WATCH_QUOTA_H_
#define SERVER_API_ADMISSION_WATCH_QUOTA_H_

#include <map>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace mutant::api {

// Limits concurrent watches, per caller and in total, so that watches cannot
// exhaust the server's threads. Thread-safe.
class WatchQuota {
 public:
  // Must be less than the gRPC server's thread limit, kMaxConcurrentCalls.
  static constexpr int kMaxWatches = 1500;

  // RESOURCE_EXHAUSTED: `caller` already has `caller_limit` watches, or the
  // server has kMaxWatches. Call Release once for each successful Acquire.
  absl::Status Acquire(const std::string& caller, int caller_limit);
  void Release(const std::string& caller);

 private:
  absl::Mutex mutex_;
  int total_count_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, int> count_by_caller_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mutant::api

#endif  // SERVER_API_ADMISSION_WATCH_QUOTA_H_
