#ifndef BASE_TESTING_FAKE_CLOCK_H_
#define BASE_TESTING_FAKE_CLOCK_H_

#include <atomic>
#include <cstdint>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/time/clock_interface.h"
#include "absl/time/time.h"

namespace mutant {

// A clock that moves only when a test advances it. Thread-safe.
class FakeClock final : public absl::Clock {
 public:
  void Advance(absl::Duration duration) {
    unix_nanos_ += absl::ToInt64Nanoseconds(duration);
  }

  absl::Time TimeNow() override { return absl::FromUnixNanos(unix_nanos_); }
  void Sleep(absl::Duration duration) override {
    SleepUntil(TimeNow() + duration);
  }
  void SleepUntil(absl::Time wakeup_time) override {
    while (TimeNow() < wakeup_time) absl::SleepFor(kPollInterval);
  }
  bool AwaitWithDeadline(absl::Mutex* mutex, const absl::Condition& condition,
                         absl::Time deadline) override
      ABSL_NO_THREAD_SAFETY_ANALYSIS {
    while (!condition.Eval() && TimeNow() < deadline)
      mutex->AwaitWithTimeout(condition, kPollInterval);
    return condition.Eval();
  }

 private:
  // Waiters poll, so that Advance needs none of their mutexes.
  static constexpr absl::Duration kPollInterval = absl::Milliseconds(1);

  // Starts at 2030-01-01T00:00:00Z.
  std::atomic<int64_t> unix_nanos_ = int64_t{1'893'456'000} * 1'000'000'000;
};

}  // namespace mutant

#endif  // BASE_TESTING_FAKE_CLOCK_H_
