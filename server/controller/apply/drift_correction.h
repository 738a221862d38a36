#ifndef SERVER_CONTROLLER_APPLY_DRIFT_CORRECTION_H_
#define SERVER_CONTROLLER_APPLY_DRIFT_CORRECTION_H_

#include "absl/time/time.h"

namespace mutant::controller {

// Limits how often the drift of one child is corrected. The first six
// corrections are immediate. More indicate a conflicting writer, so the delay
// then doubles from 2 s to 5 min.
//
// ComputeSyncState detects drift, and ApplyChildren corrects it.
class DriftCorrectionLimiter {
 public:
  // Resets the count first if the child has not drifted for a minute beyond the
  // current delay.
  void RecordCorrection(absl::Time now);
  void Reset() { correction_count_ = 0; }

  int correction_count() const { return correction_count_; }
  bool IsBackingOff() const {
    return correction_count_ >= kMaxImmediateCorrections;
  }
  bool IsFirstBackoff() const {
    return correction_count_ == kMaxImmediateCorrections;
  }

  // Returns the minimum delay between the latest correction and the next.
  absl::Duration GetDelay() const;
  absl::Time GetNextCorrectionTime() const {
    return last_correction_time_ + GetDelay();
  }

 private:
  static constexpr int kMaxImmediateCorrections = 6;

  int correction_count_ = 0;
  absl::Time last_correction_time_ = absl::InfinitePast();
};

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_APPLY_DRIFT_CORRECTION_H_
