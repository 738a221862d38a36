#include "manifest/yaml/scalar.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "re2/re2.h"

namespace mutant {
namespace {

bool IsOneOf(std::string_view text,
             std::initializer_list<std::string_view> candidates) {
  return std::ranges::contains(candidates, text);
}

std::optional<Json> ParseInteger(std::string_view text) {
  const bool negative = absl::ConsumePrefix(&text, "-");
  if (!negative) absl::ConsumePrefix(&text, "+");
  int base = 10;
  if (text.size() > 1 && text[0] == '0') {
    const char marker = absl::ascii_tolower(text[1]);
    base = 8;
    if (marker == 'x') base = 16;
    if (marker == 'b') base = 2;
    if (base != 8 || marker == 'o') text.remove_prefix(2);
  }
  uint64_t magnitude = 0;
  const auto [end, error] =
      std::from_chars(text.begin(), text.end(), magnitude, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  if (magnitude > std::numeric_limits<int64_t>::max()) return Json(magnitude);
  return Json(static_cast<int64_t>(magnitude) * (negative ? -1 : 1));
}

std::optional<Json> ParseFloat(std::string_view text) {
  static const LazyRE2 kFloatPattern = {
      R"([-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?)"};
  double number = 0;
  if (!RE2::FullMatch(text, *kFloatPattern) ||
      !absl::SimpleAtod(text, &number) || !std::isfinite(number)) {
    return std::nullopt;
  }
  if (std::trunc(number) == number && std::fabs(number) < 1e18)
    return Json(static_cast<int64_t>(number));
  return Json(number);
}

}  // namespace

Json ResolvePlainScalar(std::string_view text) {
  if (IsOneOf(text, {"", "~", "null", "Null", "NULL"})) return nullptr;
  if (IsOneOf(text, {"y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE",
                     "on", "On", "ON"}))
    return true;
  if (IsOneOf(text, {"n", "N", "no", "No", "NO", "false", "False", "FALSE",
                     "off", "Off", "OFF"}))
    return false;
  if (!absl::StrContains("+-.0123456789", text.front())) return text;

  static const LazyRE2 kNonFinitePattern = {
      R"([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))"};
  if (RE2::FullMatch(text, *kNonFinitePattern))
    return std::numeric_limits<double>::infinity();
  const std::string digits = absl::StrReplaceAll(text, {{"_", ""}});
  if (std::optional<Json> integer = ParseInteger(digits))
    return *std::move(integer);
  return ParseFloat(digits).value_or(Json(text));
}

}  // namespace mutant
