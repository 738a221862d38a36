#include "manifest/yaml/reader.h"

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/limits.h"
#include "manifest/yaml/tree.h"
#include "re2/re2.h"

namespace mutant {
namespace {

// JSON escapes a code point above U+FFFF as a surrogate pair of \u escapes.
// YAML requires a single \U escape.
std::string ConvertSurrogatePairs(const std::string& text) {
  static const LazyRE2 kJsonPattern = {R"(^\x{FEFF}?\s*\{)"};
  static const LazyRE2 kEscapePattern = {
      R"((?s)(.*?)(\\u([dD][89abAB]..)\\u([dD][c-fC-F]..)|\\.))"};
  if (!RE2::PartialMatch(text, *kJsonPattern)) return text;
  std::string converted;
  std::string_view remaining = text;
  std::string_view prefix;
  std::string_view escape;
  std::string_view high;
  std::string_view low;
  while (RE2::Consume(&remaining, *kEscapePattern, &prefix, &escape, &high,
                      &low)) {
    uint32_t pair = 0;
    if (absl::SimpleHexAtoi(absl::StrCat(high, low), &pair)) {
      absl::StrAppendFormat(
          &converted, R"(%s\U%08X)", prefix,
          0x10000 + ((pair >> 16 & 0x3FF) << 10) + (pair & 0x3FF));
    } else {
      absl::StrAppend(&converted, prefix, escape);
    }
  }
  return converted.append(remaining);
}

// Appends a hint for common syntax errors, which yaml-cpp attributes to the
// next token that it fails to parse.
std::string AppendSyntaxHint(const std::string& text, std::string_view error) {
  static const LazyRE2 kLineNumberPattern = {R"(^(\d+):)"};
  struct SyntaxHint {
    LazyRE2 pattern;
    const char* text;
  };
  static const SyntaxHint kSyntaxHints[] = {
      {{R"(^ *\t\s*[^\s#])"}, "is indented with a tab; YAML requires spaces"},
      {{R"(^[^"'#]*\x{A0})"}, "has a no-break space (U+00A0); use U+0020"},
      {{"^```"}, "is a Markdown fence; remove it"}};
  int error_line = 0;
  RE2::PartialMatch(error, *kLineNumberPattern, &error_line);
  int line_number = 0;
  for (const std::string_view content : absl::StrSplit(text, '\n')) {
    ++line_number;
    if (line_number != error_line && line_number != error_line - 1) continue;
    for (const auto& [pattern, hint] : kSyntaxHints) {
      if (RE2::PartialMatch(content, *pattern))
        return absl::StrCat(error, " (line ", line_number, " ", hint, ")");
    }
  }
  return std::string(error);
}

absl::StatusOr<std::vector<std::shared_ptr<const YamlNode>>> ParseYamlText(
    const std::string& text, const std::string& file) {
  // kubectl also accepts a bare carriage return as a line terminator.
  std::string normalized_text = absl::StrContains(text, '\n')
                                    ? text
                                    : absl::StrReplaceAll(text, {{"\r", "\n"}});
  // Concatenated files can each start with a byte order mark.
  static const LazyRE2 kInnerByteOrderMarkPattern = {
      R"((?m)^(---.*\n)\x{FEFF}|^\x{FEFF}(---))"};
  RE2::GlobalReplace(&normalized_text, *kInnerByteOrderMarkPattern, R"(\1\2)");
  auto nodes = ParseYaml(ConvertSurrogatePairs(normalized_text));
  if (nodes.ok()) return nodes;
  return absl::InvalidArgumentError(absl::StrCat(
      file, ":", AppendSyntaxHint(normalized_text, nodes.status().message())));
}

absl::Status AddDocument(const std::shared_ptr<const YamlNode>& node,
                         const std::string& file,
                         std::vector<Document>& documents) {
  Document document = {.value = nullptr, .file = file, .source = node};
  if (!node->value.is_object()) {
    return document.PrependSourceLocation(
        absl::InvalidArgumentError("expected a map with apiVersion and kind"));
  }
  const YamlNode::Child* kind = node->FindChild("kind");
  const YamlNode::Child* items = node->FindChild("items");
  if (kind != nullptr && items != nullptr &&
      GetStringAt(kind->node->value, {}).ends_with("List")) {
    for (const YamlNode::Child& item : items->node->children) {
      RETURN_IF_ERROR(AddDocument(item.node, file, documents));
    }
    return absl::OkStatus();
  }
  // The status that `get -o yaml` prints does not count toward the size limit.
  const YamlNode::Child* status = node->FindChild("status");
  const size_t bytes = node->expanded_bytes -
                       (status == nullptr ? 0 : status->node->expanded_bytes);
  if (bytes > kMaxResourceBytes + 1024)
    return document.PrependSourceLocation(MakeTooLargeError(bytes));
  document.value = node->ExpandToJson();
  if (const absl::Status limits_status = CheckJsonLimits(document.value);
      !limits_status.ok())
    return document.PrependSourceLocation(limits_status);
  documents.push_back(std::move(document));
  return absl::OkStatus();
}

// Returns the child that matches the first segment of `path`, or nullptr, and
// removes that segment. Keys may contain dots, so the longest match is used.
const YamlNode::Child* ConsumePathSegment(const YamlNode& node,
                                          std::string_view& path) {
  absl::ConsumePrefix(&path, ".");
  const YamlNode::Child* longest_match = nullptr;
  size_t longest_match_size = 0;
  for (size_t i = 0; i < node.children.size(); ++i) {
    const std::string name =
        node.value.is_array() ? FieldPath("", i) : node.children[i].key;
    if (name.size() > longest_match_size && path.starts_with(name) &&
        (path.size() == name.size() ||
         absl::StrContains(".[", path[name.size()]))) {
      longest_match = &node.children[i];
      longest_match_size = name.size();
    }
  }
  path.remove_prefix(longest_match_size);
  return longest_match;
}

absl::StatusOr<std::vector<std::string>> ListManifestFiles(
    const std::string& path) {
  std::error_code error;
  if (path == "-" || !std::filesystem::is_directory(path, error))
    return std::vector{path};
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    const std::string extension = entry.path().extension();
    if (extension == ".yaml" || extension == ".yml" || extension == ".json")
      files.push_back(entry.path());
  }
  if (error) return absl::ErrnoToStatus(error.value(), path);
  std::ranges::sort(files);
  return files;
}

}  // namespace

absl::Status Document::PrependSourceLocation(const absl::Status& error) const {
  const std::string field = FieldOf(error);
  std::string_view path = field;
  int line = source->line;
  for (const YamlNode::Child* child = ConsumePathSegment(*source, path);
       child != nullptr; child = ConsumePathSegment(*child->node, path)) {
    line = child->line;
  }
  return WithContext(absl::StrCat(file, ":", line), error);
}

absl::StatusOr<std::vector<Document>> ParseDocuments(const std::string& text,
                                                     const std::string& file) {
  ASSIGN_OR_RETURN(const auto nodes, ParseYamlText(text, file));
  std::vector<Document> documents;
  for (const auto& node : nodes)
    RETURN_IF_ERROR(AddDocument(node, file, documents));
  return documents;
}

absl::StatusOr<Json> ReadYamlFile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  ASSIGN_OR_RETURN(const auto nodes, ParseYamlText(text, path));
  return nodes.empty() ? Json() : nodes.front()->ExpandToJson();
}

absl::StatusOr<std::vector<Document>> ReadDocumentsFromPaths(
    const std::vector<std::string>& paths) {
  std::vector<Document> documents;
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(const std::vector<std::string> files,
                     ListManifestFiles(path));
    for (const std::string& file : files) {
      const std::string name = file == "-" ? "<stdin>" : file;
      ASSIGN_OR_RETURN(const std::string text,
                       file == "-"
                           ? ReadAll(STDIN_FILENO, name, kMaxRequestBytes)
                           : ReadFile(file, kMaxRequestBytes));
      ASSIGN_OR_RETURN(std::vector<Document> file_documents,
                       ParseDocuments(text, name));
      std::ranges::move(file_documents, std::back_inserter(documents));
    }
  }
  if (documents.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("no resources in ", absl::StrJoin(paths, ", ")));
  }
  return documents;
}

}  // namespace mutant
