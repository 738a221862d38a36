#include "manifest/names.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "re2/re2.h"

namespace mutant {
namespace {

constexpr size_t kMaxLabelLength = 63;
constexpr size_t kMaxSubdomainLength = 253;

bool IsSubdomain(std::string_view text) {
  static const LazyRE2 kPattern = {
      R"([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)"};
  return text.size() <= kMaxSubdomainLength && RE2::FullMatch(text, *kPattern);
}

bool IsNonEmptyLabelValue(std::string_view text) {
  static const LazyRE2 kPattern = {
      R"([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)"};
  return text.size() <= kMaxLabelLength && RE2::FullMatch(text, *kPattern);
}

absl::Status RequireValidName(bool valid, std::string_view field,
                              std::string_view text, std::string_view rule) {
  if (valid) return absl::OkStatus();
  if (text.empty()) return FieldError(field, "is required");
  return FieldError(
      field, absl::StrCat(QuoteString(text), " is not valid; use ", rule));
}

}  // namespace

absl::Status CheckDnsLabel(std::string_view field, std::string_view text) {
  return RequireValidName(
      text.size() <= kMaxLabelLength && !absl::StrContains(text, '.') &&
          IsSubdomain(text),
      field, text,
      "at most 63 lowercase letters, digits and '-', with a letter "
      "or digit at each end");
}

absl::Status CheckDnsSubdomain(std::string_view field, std::string_view text) {
  return RequireValidName(
      IsSubdomain(text), field, text,
      "at most 253 lowercase letters, digits, '-' and '.', with a "
      "letter or digit at each end");
}

absl::Status CheckQualifiedName(std::string_view field, std::string_view text) {
  const size_t slash = text.find('/');
  const bool valid = slash == std::string_view::npos
                         ? IsNonEmptyLabelValue(text)
                         : IsSubdomain(text.substr(0, slash)) &&
                               IsNonEmptyLabelValue(text.substr(slash + 1));
  return RequireValidName(
      valid, field, text,
      "a key of at most 63 letters, digits, '-', '_' and '.', after "
      "an optional prefix such as example.com/");
}

absl::Status CheckLabelValue(std::string_view field, std::string_view text) {
  return RequireValidName(
      text.empty() || IsNonEmptyLabelValue(text), field, text,
      "at most 63 letters, digits, '-', '_' and '.', with a letter "
      "or digit at each end");
}

absl::Status CheckEnvName(std::string_view field, std::string_view text) {
  if (text.empty()) return FieldError(field, "variable name must not be empty");
  return RequireValidName(
      std::ranges::all_of(
          text, [](char c) { return absl::ascii_isprint(c) && c != '='; }),
      field, text, "a name of printable ASCII without '='");
}

std::string ConvertNameToLabelValue(std::string_view name) {
  if (name.size() <= kMaxLabelLength) return std::string(name);
  // Object names cannot contain '_', so this never collides with a short name.
  const std::string digest = ComputeShortDigest({name});
  return absl::StrCat(name.substr(0, kMaxLabelLength - digest.size() - 1), "_",
                      digest);
}

std::string ShortenName(std::string_view name) {
  std::string shortened = ConvertNameToLabelValue(name);
  const size_t separator_index = shortened.find('_');
  if (separator_index == std::string::npos) return shortened;
  const size_t prefix_size =
      shortened.find_last_not_of(".-", separator_index - 1) + 1;
  return shortened.replace(prefix_size, separator_index + 1 - prefix_size, "-");
}

absl::Status CheckServiceName(std::string_view field, std::string_view text) {
  if (CheckDnsLabel(field, text).ok() && absl::ascii_isalpha(text.front()))
    return absl::OkStatus();
  return FieldError(
      field, absl::StrCat(QuoteString(text),
                          " is not a valid Service name; use at most 63 "
                          "lowercase letters, digits and '-', starting with a "
                          "letter"));
}

}  // namespace mutant
