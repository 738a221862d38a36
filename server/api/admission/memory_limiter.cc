#include "server/api/admission/memory_limiter.h"

#include <cstddef>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "manifest/limits.h"

namespace mutant::api {
namespace {

// Both limits count serialized bytes. A request larger than kMaxActiveBytes
// gets a permit only when no other request holds one.
constexpr size_t kMaxActiveBytes = size_t{4} << 20;
constexpr size_t kMaxReservedBytes = size_t{2} * kMaxRequestBytes;
constexpr absl::Duration kQueueTimeout = absl::Seconds(20);

absl::Status MakeOverloadError() {
  return absl::ResourceExhaustedError(
      "too many requests of 16 KiB or more are in progress; retry later");
}

}  // namespace

absl::Status MemoryLimiter::Acquire(size_t bytes) {
  if (bytes < kLargeRequestBytes) return absl::OkStatus();
  const absl::MutexLock lock(mutex_);

  if (reserved_bytes_ + bytes > kMaxReservedBytes) return MakeOverloadError();
  reserved_bytes_ += bytes;
  const std::thread::id thread_id =
      queue_.emplace_back(std::this_thread::get_id());
  const auto can_acquire = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return queue_.front() == thread_id &&
           (active_bytes_ == 0 || active_bytes_ + bytes <= kMaxActiveBytes);
  };
  const bool acquired =
      mutex_.AwaitWithTimeout(absl::Condition(&can_acquire), kQueueTimeout);
  std::erase(queue_, thread_id);
  if (!acquired) {
    reserved_bytes_ -= bytes;
    return MakeOverloadError();
  }
  active_bytes_ += bytes;
  reservations_[thread_id] = {bytes, true};
  return absl::OkStatus();
}

void MemoryLimiter::ReleasePermitLocked(Reservation& reservation) {
  if (std::exchange(reservation.has_permit, false))
    active_bytes_ -= reservation.bytes;
}

void MemoryLimiter::ReleasePermit() {
  const absl::MutexLock lock(mutex_);
  if (const auto it = reservations_.find(std::this_thread::get_id());
      it != reservations_.end())
    ReleasePermitLocked(it->second);
}

void MemoryLimiter::Release() {
  const absl::MutexLock lock(mutex_);
  if (auto node = reservations_.extract(std::this_thread::get_id())) {
    ReleasePermitLocked(node.mapped());
    reserved_bytes_ -= node.mapped().bytes;
  }
}

}  // namespace mutant::api
