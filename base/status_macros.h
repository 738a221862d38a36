// Early returns for absl::Status and absl::StatusOr.

#ifndef BASE_STATUS_MACROS_H_
#define BASE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"

#define RETURN_IF_ERROR(...)                                   \
  do {                                                         \
    if (absl::Status failure = (__VA_ARGS__); !failure.ok()) { \
      return failure;                                          \
    }                                                          \
  } while (false)

#define ASSIGN_OR_RETURN(lhs, ...) \
  MUTANT_ASSIGN_OR_RETURN(MUTANT_CONCAT(result_, __LINE__), lhs, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `lhs` may be a declaration.
#define MUTANT_ASSIGN_OR_RETURN(result, lhs, ...)      \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  lhs = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define MUTANT_CONCAT(a, b) MUTANT_CONCAT_EXPANDED(a, b)
#define MUTANT_CONCAT_EXPANDED(a, b) a##b

#endif  // BASE_STATUS_MACROS_H_
