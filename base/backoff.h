#ifndef BASE_BACKOFF_H_
#define BASE_BACKOFF_H_

#include "absl/time/time.h"

namespace mutant {

// Exponential backoff: the delay doubles from `initial_delay` up to
// `max_delay`. Each delay is scaled by a random factor in [0.75, 1) so that
// simultaneous failures do not retry simultaneously. Not thread-safe.
class Backoff {
 public:
  Backoff(absl::Duration initial_delay, absl::Duration max_delay)
      : initial_delay_(initial_delay),
        max_delay_(max_delay),
        next_delay_(initial_delay) {}

  absl::Duration GetNextDelay();
  void Reset() { next_delay_ = initial_delay_; }

 private:
  absl::Duration initial_delay_;
  absl::Duration max_delay_;
  absl::Duration next_delay_;
};

}  // namespace mutant

#endif  // BASE_BACKOFF_H_
