#ifndef BASE_TEXT_H_
#define BASE_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace mutant {

// Returns `text` truncated to 100 bytes, escaped and double-quoted, for use in
// a message.
std::string QuoteString(std::string_view text);

// Returns `text` if it fits in `max_bytes`. Otherwise truncates it to that size
// at a UTF-8 character boundary and appends "...".
std::string TruncateString(std::string_view text, size_t max_bytes);

// Replaces each control character with a space, to prevent terminal escape
// sequence injection and forged output lines.
std::string ReplaceControlCharacters(std::string_view text);

// Formats `count` with a pluralized `noun`: "1 variant", "2 variants".
std::string FormatCount(int64_t count, std::string_view noun);

}  // namespace mutant

#endif  // BASE_TEXT_H_
