// Limits on user input, common to all entry points.

#ifndef MANIFEST_LIMITS_H_
#define MANIFEST_LIMITS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "manifest/json/json.h"

namespace mutant {

inline constexpr size_t kMaxRequestBytes = size_t{16} << 20;
inline constexpr size_t kMaxResourceBytes = size_t{1} << 20;

// Each JSON nesting level takes three message levels in google.protobuf.Struct,
// and protobuf parsers have a recursion limit of 100.
inline constexpr int kMaxDepth = 25;

// Struct stores numbers as doubles, which cannot distinguish larger integers.
inline constexpr int64_t kMaxExactInteger = (int64_t{1} << 53) - 1;

absl::Status MakeTooLargeError(size_t bytes);
absl::Status MakeTooDeepError();
absl::Status MakeInexactNumberError();

// INVALID_ARGUMENT on `field`: `text` has more than `max_length` bytes.
absl::Status CheckMaxLength(std::string_view field, std::string_view text,
                            size_t max_length);

// INVALID_ARGUMENT, naming the field: `value` is nested deeper than kMaxDepth,
// or contains NaN or a number whose magnitude exceeds kMaxExactInteger.
absl::Status CheckJsonLimits(const Json& value);

}  // namespace mutant

#endif  // MANIFEST_LIMITS_H_
