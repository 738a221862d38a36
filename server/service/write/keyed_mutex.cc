#include "server/service/write/keyed_mutex.h"

#include <utility>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "storage/records.h"

namespace mutant::service {

KeyedMutex::Lock::Lock(KeyedMutex& keyed_mutex, storage::Key key,
                       absl::Duration timeout)
    : keyed_mutex_(keyed_mutex), key_(std::move(key)) {
  const auto is_unlocked =
      [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(keyed_mutex_.mutex_) {
        return !keyed_mutex_.locked_keys_.contains(key_);
      };
  const absl::MutexLock lock(keyed_mutex_.mutex_);
  owns_lock_ = keyed_mutex_.mutex_.AwaitWithTimeout(
      absl::Condition(&is_unlocked), timeout);
  if (owns_lock_) keyed_mutex_.locked_keys_.insert(key_);
}

KeyedMutex::Lock::~Lock() {
  const absl::MutexLock lock(keyed_mutex_.mutex_);
  if (owns_lock_) keyed_mutex_.locked_keys_.erase(key_);
}

}  // namespace mutant::service
