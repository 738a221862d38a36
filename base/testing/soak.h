#ifndef BASE_TESTING_SOAK_H_
#define BASE_TESTING_SOAK_H_

#include <iostream>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"

namespace mutant {

// Soak tests run at a reduced size in the test suite, and at full size under
// `./dev soak`.
inline bool IsFullSoak() {
  return GetEnvironmentVariable("MUTANTD_SOAK") == "full";
}
inline int SelectSoakSize(int short_size, int full_size) {
  return IsFullSoak() ? full_size : short_size;
}

// Seeded from $MUTANTD_SEED (default 1) and `stream_index`.
inline std::mt19937 MakeRandomGenerator(unsigned stream_index = 0) {
  unsigned seed = 0;
  return std::mt19937(
      (absl::SimpleAtoi(GetEnvironmentVariable("MUTANTD_SEED"), &seed) ? seed
                                                                       : 1) *
          1000 +
      stream_index);
}

template <typename... Parts>
void PrintMeasurement(const Parts&... parts) {
  std::cout << absl::StrCat("measurement: ", parts..., "\n") << std::flush;
}

}  // namespace mutant

#endif  // BASE_TESTING_SOAK_H_
