#ifndef SERVER_API_ADMISSION_MEMORY_LIMITER_H_
#define SERVER_API_ADMISSION_MEMORY_LIMITER_H_

#include <cstddef>
#include <deque>
#include <map>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace mutant::api {

// Bounds the memory used by large requests. Handling a request can use 50 times
// its serialized size, so a large one needs a permit; permits are granted in
// FIFO order. Each method applies to the request that the calling thread is
// serving. Thread-safe.
class MemoryLimiter {
 public:
  static constexpr size_t kLargeRequestBytes = size_t{16} << 10;

  // Reserves `bytes` and blocks until a permit is available. Does nothing if
  // `bytes` is below kLargeRequestBytes. RESOURCE_EXHAUSTED: the reservation
  // limit would be exceeded, or no permit became available within 20 seconds.
  absl::Status Acquire(size_t bytes);
  // Releases the permit, if held, but keeps the reservation. Call it when the
  // request has only waiting left, so that the next request can start.
  void ReleasePermit();
  // Releases the reservation and the permit, if held.
  void Release();

 private:
  struct Reservation {
    size_t bytes;
    bool has_permit;
  };

  void ReleasePermitLocked(Reservation& reservation)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  absl::Mutex mutex_;
  // Threads waiting for a permit, oldest first.
  std::deque<std::thread::id> queue_ ABSL_GUARDED_BY(mutex_);
  std::map<std::thread::id, Reservation> reservations_ ABSL_GUARDED_BY(mutex_);
  size_t reserved_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t active_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace mutant::api

#endif  // SERVER_API_ADMISSION_MEMORY_LIMITER_H_
