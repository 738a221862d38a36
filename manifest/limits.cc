#include "manifest/limits.h"

#include <cmath>
#include <cstddef>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "manifest/field_error.h"

namespace mutant {
namespace {

absl::Status CheckJsonLimitsAtDepth(const Json& value, int depth) {
  if (value.is_number() && !(std::fabs(value.get<double>()) <=
                             static_cast<double>(kMaxExactInteger))) {
    return MakeInexactNumberError();
  }
  if (!value.is_structured()) return absl::OkStatus();
  if (depth > kMaxDepth) return MakeTooDeepError();
  size_t index = 0;
  for (auto item = value.begin(); item != value.end(); ++item, ++index) {
    if (const absl::Status status = CheckJsonLimitsAtDepth(*item, depth + 1);
        !status.ok()) {
      return UnderField(
          value.is_object() ? FieldPath("", item.key()) : FieldPath("", index),
          status);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MakeTooLargeError(size_t bytes) {
  return absl::InvalidArgumentError(
      absl::StrCat("the resource is ", bytes,
                   " bytes, which exceeds the limit of 1 MiB; split it, or "
                   "move large data to a ConfigMap"));
}

absl::Status MakeTooDeepError() {
  return absl::InvalidArgumentError(
      absl::StrCat("is nested more than ", kMaxDepth, " levels deep"));
}

absl::Status MakeInexactNumberError() {
  return absl::InvalidArgumentError(
      absl::StrCat("is a number that cannot be represented exactly (the "
                   "maximum magnitude is ",
                   kMaxExactInteger, "); if it is a string, put it in quotes"));
}

absl::Status CheckMaxLength(std::string_view field, std::string_view text,
                            size_t max_length) {
  if (text.size() <= max_length) return absl::OkStatus();
  return FieldError(field, absl::StrCat("must have at most ", max_length,
                                        " characters, got ", text.size()));
}

absl::Status CheckJsonLimits(const Json& value) {
  return CheckJsonLimitsAtDepth(value, 1);
}

}  // namespace mutant
