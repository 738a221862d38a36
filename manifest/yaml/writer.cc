// yaml-cpp's emitter is used only for scalars that need quoting. It matches
// each scalar against several patterns, and would otherwise account for 90% of
// the run time of `mutantd render`.

#include "manifest/yaml/writer.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "manifest/json/json.h"
#include "manifest/yaml/scalar.h"
#include "yaml-cpp/emitter.h"

namespace mutant {
namespace {

// YAML limits an implicit key to 1,024 characters; a longer key needs "? ".
constexpr size_t kMaxSimpleKeyLength = 1000;

// Returns whether `text` can be emitted unquoted. Text that starts like a
// number or a date is always quoted, because YAML parsers disagree on its type.
bool IsSafePlainScalar(std::string_view text) {
  const auto is_safe = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-_./:@=+ ", c);
  };
  constexpr size_t kMaxKeywordLength = 5;
  return !text.empty() &&
         (absl::ascii_isalpha(text.front()) || text.front() == '/') &&
         std::ranges::all_of(text, is_safe) && text.back() != ':' &&
         text.back() != ' ' && !absl::StrContains(text, ": ") &&
         (text.size() > kMaxKeywordLength ||
          ResolvePlainScalar(text).is_string());
}

void AppendString(const std::string& text, std::string& out) {
  if (IsSafePlainScalar(text)) {
    out += text;
    return;
  }
  YAML::Emitter emitter;
  out += (emitter << YAML::DoubleQuoted << text).c_str();
}

// The first line continues the last line of `out`. Later lines are indented by
// `indent` spaces.
void AppendValue(const Json& value, size_t indent, std::string& out) {
  if (value.is_string()) {
    AppendString(GetStringAt(value, {}), out);
    out += '\n';
    return;
  }
  if (!value.is_structured() || value.empty()) {
    absl::StrAppend(&out, PrintJson(value), "\n");
    return;
  }
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) out.append(indent, ' ');
    if (value.is_array()) {
      out += "- ";
    } else {
      const size_t key_offset = out.size();
      AppendString(item.key(), out);
      if (out.size() - key_offset > kMaxSimpleKeyLength)
        out.insert(key_offset, "? ").append("\n").append(indent, ' ');
      const bool is_block = item->is_structured() && !item->empty();
      out.append(is_block ? ":\n" : ": ")
          .append(is_block ? indent + 2 : 0, ' ');
    }
    AppendValue(*item, indent + 2, out);
  }
}

}  // namespace

std::string PrintYaml(const Json& value) {
  std::string out;
  AppendValue(value, 0, out);
  return out;
}

}  // namespace mutant
