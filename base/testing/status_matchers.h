// Adds FailsWith to Abseil's status matchers. The packaged Abseil lacks the
// library that implements its StatusIs.

#ifndef BASE_TESTING_STATUS_MATCHERS_H_
#define BASE_TESTING_STATUS_MATCHERS_H_

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "base/testing/commands.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mutant {

inline absl::Status ExtractStatus(const absl::Status& status) { return status; }

template <typename T>
absl::Status ExtractStatus(const absl::StatusOr<T>& result) {
  return result.status();
}

// Matches a Status or StatusOr with code `code` whose message contains `text`.
MATCHER_P2(FailsWith, code, text, "") {
  const absl::Status status = ExtractStatus(arg);
  *result_listener << status;
  return status.code() == code && absl::StrContains(status.message(), text);
}

using enum absl::StatusCode;

}  // namespace mutant

#endif  // BASE_TESTING_STATUS_MATCHERS_H_
