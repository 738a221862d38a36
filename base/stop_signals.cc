#include "base/stop_signals.h"

#include <cerrno>
#include <csignal>
#include <stop_token>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock_interface.h"
#include "absl/time/time.h"

namespace mutant {

bool SleepUnlessStopped(absl::Duration duration, const std::stop_token& stop,
                        absl::Clock& clock) {
  absl::Mutex mutex;
  bool stopped = false;
  const std::stop_callback on_stop(stop, [&] {
    const absl::MutexLock lock(mutex);
    stopped = true;
  });
  const absl::MutexLock lock(mutex);
  return !clock.AwaitWithDeadline(&mutex, absl::Condition(&stopped),
                                  clock.TimeNow() + duration);
}

StopSignalWaiter::StopSignalWaiter() {
  sigemptyset(&signals_);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP})
    sigaddset(&signals_, signal);
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  // Writing to a closed connection must return EPIPE, not kill the process.
  std::signal(SIGPIPE, SIG_IGN);
}

bool StopSignalWaiter::Wait(absl::Duration timeout) {
  const timespec timeout_spec = absl::ToTimespec(timeout);
  while (sigtimedwait(&signals_, nullptr, &timeout_spec) < 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

}  // namespace mutant
