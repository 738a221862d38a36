#include "server/controller/apply/drift_correction.h"

#include <algorithm>

#include "absl/time/time.h"

namespace mutant::controller {

void DriftCorrectionLimiter::RecordCorrection(absl::Time now) {
  if (now > GetNextCorrectionTime() + absl::Minutes(1)) Reset();
  last_correction_time_ = now;
  ++correction_count_;
}

absl::Duration DriftCorrectionLimiter::GetDelay() const {
  if (!IsBackingOff()) return absl::ZeroDuration();
  const int exponent =
      std::min(correction_count_ - kMaxImmediateCorrections, 10);
  return std::min(absl::Seconds(2) * (1 << exponent), absl::Minutes(5));
}

}  // namespace mutant::controller
