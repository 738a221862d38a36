
#include "base/backoff.h"

#include <algorithm>

#include "absl/random/random.h"
#include "absl/time/time.h"

namespace mutant {

absl::Duration Backoff::GetNextDelay() {
  thread_local absl::InsecureBitGen random;
  const absl::Duration delay = next_delay_ * absl::Uniform(random, 0.75, 1.0);
  next_delay_ = std::min(next_delay_ * 2, max_delay_);
  return delay;
}

}  // namespace mutant
