#include "base/text.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "re2/re2.h"

namespace mutant {

std::string QuoteString(std::string_view text) {
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(TruncateString(text, 100)),
                      "\"");
}

std::string TruncateString(std::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  while (max_bytes > 0 && (text[max_bytes] & 0xC0) == 0x80) --max_bytes;
  return absl::StrCat(text.substr(0, max_bytes), "...");
}

std::string ReplaceControlCharacters(std::string_view text) {
  static const LazyRE2 kControlCharacterPattern = {R"(\p{Cc})"};
  std::string printable(text);
  RE2::GlobalReplace(&printable, *kControlCharacterPattern, " ");
  return printable;
}

std::string FormatCount(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace mutant
