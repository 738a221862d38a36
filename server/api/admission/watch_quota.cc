#include "server/api/admission/watch_quota.h"

#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"

namespace mutant::api {

absl::Status WatchQuota::Acquire(const std::string& caller, int caller_limit) {
  const absl::MutexLock lock(mutex_);
  if (total_count_ == kMaxWatches)
    return absl::ResourceExhaustedError(
        absl::StrCat("the server has reached its limit of ", kMaxWatches,
                     " concurrent watches"));
  int& watch_count = count_by_caller_[caller];
  if (watch_count >= caller_limit)
    return absl::ResourceExhaustedError(
        absl::StrCat("this token has reached its limit of ", caller_limit,
                     " concurrent watches"));
  ++watch_count;
  ++total_count_;
  return absl::OkStatus();
}

void WatchQuota::Release(const std::string& caller) {
  const absl::MutexLock lock(mutex_);
  --total_count_;
  if (--count_by_caller_[caller] == 0) count_by_caller_.erase(caller);
}

}  // namespace mutant::api
