#ifndef SERVER_SERVICE_WRITE_KEYED_MUTEX_H_
#define SERVER_SERVICE_WRITE_KEYED_MUTEX_H_

#include <set>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "storage/records.h"

namespace mutant::service {

// A mutex per resource key. Thread-safe.
class KeyedMutex {
 public:
  class Lock {
   public:
    Lock(KeyedMutex& keyed_mutex, storage::Key key, absl::Duration timeout);
    Lock(const Lock&) = delete;
    ~Lock();

    // False if acquisition timed out.
    bool owns_lock() const { return owns_lock_; }

   private:
    KeyedMutex& keyed_mutex_;
    const storage::Key key_;
    bool owns_lock_;
  };

 private:
  absl::Mutex mutex_;
  std::set<storage::Key> locked_keys_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mutant::service

#endif  // SERVER_SERVICE_WRITE_KEYED_MUTEX_H_
