#ifndef BASE_STOP_SIGNALS_H_
#define BASE_STOP_SIGNALS_H_

#include <csignal>
#include <stop_token>

#include "absl/time/clock_interface.h"
#include "absl/time/time.h"

namespace mutant {

// Sleeps for `duration` and returns true. Returns false as soon as a stop is
// requested on `stop`.
bool SleepUnlessStopped(absl::Duration duration, const std::stop_token& stop,
                        absl::Clock& clock = absl::Clock::GetRealClock());

// Blocks SIGINT, SIGTERM and SIGHUP so that the program can shut down
// gracefully, and ignores SIGPIPE. Construct it before starting any thread, so
// that every thread inherits the signal mask.
class StopSignalWaiter {
 public:
  StopSignalWaiter();

  // Returns whether one of the signals arrived within `timeout`.
  bool Wait(absl::Duration timeout = absl::InfiniteDuration());

 private:
  sigset_t signals_{};
};

}  // namespace mutant

#endif  // BASE_STOP_SIGNALS_H_
