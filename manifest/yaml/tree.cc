#include "manifest/yaml/tree.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "manifest/limits.h"
#include "manifest/yaml/scalar.h"
#include "utf8_validity.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/parser.h"

namespace mutant {
namespace {

using NodePointer = std::shared_ptr<const YamlNode>;

// A List adds two nesting levels around each of its items.
constexpr int kMaxTreeDepth = kMaxDepth + 2;

// An exception is the only way for an event handler to abort yaml-cpp's parser.
[[noreturn]] void ThrowParseError(int line, std::string_view message) {
  YAML::Mark mark;
  mark.line = line - 1;
  throw YAML::ParserException(mark, std::string(message));
}

Json ResolveScalar(int line, std::string_view tag, const std::string& text) {
  if (!utf8_range::IsStructurallyValid(text))
    ThrowParseError(line,
                    "the text is not valid UTF-8; save the file as UTF-8");
  if (tag == "?") return ResolvePlainScalar(text);
  if (tag == "!") return text;
  if (absl::ConsumePrefix(&tag, "tag:yaml.org,2002:")) {
    if (tag == "str") return text;
    if (tag == "int" || tag == "float" || tag == "bool" || tag == "null")
      return ResolvePlainScalar(text);
  }
  ThrowParseError(
      line, absl::StrCat("the tag ", QuoteString(tag),
                         " is not supported; if it is a string, quote it"));
}

// yaml-cpp silently reads an unterminated quoted string to EOF, but reports an
// error if the string contains a document end marker. Append one, in the
// encoding of `text`.
std::string AppendEndMarker(std::string text) {
  const bool little_endian = text.starts_with("\xFF\xFE");
  const bool big_endian = text.starts_with("\xFE\xFF");
  const auto encode_character = [&](char c) {
    return std::string(big_endian, '\0') + c + std::string(little_endian, '\0');
  };
  if (!text.ends_with(encode_character('\n'))) text += encode_character('\n');
  for (const char c : {'.', '.', '.', '\n'}) text += encode_character(c);
  return text;
}

// yaml-cpp decodes the escapes \N and \_ to the single bytes 0x85 and 0xA0.
// Returns `text` with each such byte encoded as UTF-8.
std::string EncodeEscapedBytes(std::string_view text) {
  std::string encoded;
  for (size_t valid_size = utf8_range::SpanStructurallyValid(text);
       valid_size < text.size();
       valid_size = utf8_range::SpanStructurallyValid(text)) {
    absl::StrAppend(&encoded, text.substr(0, valid_size), "\xC2",
                    text.substr(valid_size, 1));
    text.remove_prefix(valid_size + 1);
  }
  return encoded.append(text);
}

class TreeBuilder : public YAML::EventHandler {
 public:
  explicit TreeBuilder(std::string_view source)
      : is_source_unicode_(source.starts_with("\xFF\xFE") ||
                           source.starts_with("\xFE\xFF") ||
                           utf8_range::IsStructurallyValid(source)) {}

  std::vector<NodePointer> TakeDocuments() { return std::move(documents_); }

  int last_line() const { return last_line_; }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // On some stray punctuation, the parser emits empty documents indefinitely
    // without advancing.
    if (mark.pos == std::exchange(document_start_, mark.pos))
      ThrowParseError(mark.line + 1, "unexpected punctuation");
    anchors_.clear();
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    OnScalar(mark, "?", anchor, "");
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag,
                YAML::anchor_t anchor, const std::string& raw_text) override {
    const std::string text =
        is_source_unicode_ ? EncodeEscapedBytes(raw_text) : raw_text;
    const auto node = std::make_shared<YamlNode>();
    node->line = mark.line + 1;
    node->value = ResolveScalar(node->line, tag, text);
    node->expanded_bytes = text.size() + (node->value.is_string() ? 3 : 1);
    CountBytes(node->line, node->expanded_bytes);
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    if (!IsExpectingKey()) {
      AttachNode(node, node->line);
    } else if (node->value.is_string() || PrintJson(node->value) == text) {
      SetKey(text, node->line, /*merge=*/text == "<<" && tag == "?");
    } else {
      // kubectl would silently convert the key `N` to "false".
      ThrowParseError(
          node->line,
          absl::StrCat("the key ", text.empty() ? "on this line" : text,
                       " is parsed as ", PrintJson(node->value),
                       "; put it in quotes"));
    }
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const int line = mark.line + 1;
    const auto it = anchors_.find(anchor);
    if (it == anchors_.end())
      ThrowParseError(line,
                      "recursive alias: it refers to a value that contains it");
    CountBytes(line, it->second->expanded_bytes);
    if (IsExpectingKey() && it->second->value.is_string()) {
      SetKey(GetStringAt(it->second->value, {}), line, /*merge=*/false);
    } else {
      AttachNode(it->second, line);
    }
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&,
                       YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    OpenCollection(Json::array(), mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&,
                  YAML::anchor_t anchor, YAML::EmitterStyle::value) override {
    OpenCollection(Json::object(), mark, anchor);
  }
  void OnSequenceEnd() override { CloseCollection(); }
  void OnMapEnd() override { CloseCollection(); }

 private:
  // A map or list that is still being parsed.
  struct Frame {
    std::shared_ptr<YamlNode> node;
    YAML::anchor_t anchor;
    absl::flat_hash_map<std::string, int> key_lines = {};
    std::optional<YamlNode::Child> pending_child = {};
    bool is_merge_key = false;
    std::vector<NodePointer> merge_sources = {};
  };

  bool IsExpectingKey() const {
    return !stack_.empty() && stack_.back().node->value.is_object() &&
           !stack_.back().pending_child;
  }

  void CountBytes(int line, size_t bytes) {
    last_line_ = line;
    total_bytes_ += bytes;
    if (total_bytes_ > kMaxRequestBytes)
      ThrowParseError(
          line, "the file exceeds the limit of 16 MiB with aliases expanded");
  }

  void SetKey(const std::string& key, int line, bool merge) {
    Frame& frame = stack_.back();
    if (!merge) {
      const auto [it, inserted] = frame.key_lines.emplace(key, line);
      if (!inserted)
        ThrowParseError(line,
                        absl::StrCat("the key ", QuoteString(key),
                                     " is already set on line ", it->second));
    }
    frame.pending_child = {.key = key, .line = line, .node = nullptr};
    frame.is_merge_key = merge;
  }

  void AttachNode(const NodePointer& node, int line) {
    if (IsExpectingKey())
      ThrowParseError(
          line, "a key must be a string; check for an unrendered template");
    if (stack_.empty()) {
      if (!node->value.is_null()) documents_.push_back(node);
      return;
    }
    Frame& frame = stack_.back();
    YamlNode::Child child = std::exchange(frame.pending_child, std::nullopt)
                                .value_or(YamlNode::Child{"", line, nullptr});
    child.node = node;
    if (!frame.is_merge_key) {
      frame.node->children.push_back(std::move(child));
    } else if (node->value.is_array()) {
      for (const YamlNode::Child& item : node->children)
        frame.merge_sources.push_back(item.node);
    } else {
      frame.merge_sources.push_back(node);
    }
  }

  void OpenCollection(Json empty_collection, const YAML::Mark& mark,
                      YAML::anchor_t anchor) {
    if (stack_.size() >= kMaxTreeDepth)
      ThrowParseError(mark.line + 1,
                      absl::StrCat("the value ", MakeTooDeepError().message()));
    CountBytes(mark.line + 1, 2);
    stack_.push_back({std::make_shared<YamlNode>(), anchor});
    stack_.back().node->value = std::move(empty_collection);
    stack_.back().node->line = mark.line + 1;
  }

  void CloseCollection() {
    Frame frame = std::move(stack_.back());
    stack_.pop_back();
    YamlNode& node = *frame.node;
    // Explicit keys take precedence, then merged maps in order of appearance.
    for (const NodePointer& source : frame.merge_sources) {
      if (!source->value.is_object())
        ThrowParseError(node.line,
                        "the value of << must be a map or a list of maps");
      for (const YamlNode::Child& child : source->children) {
        if (frame.key_lines.emplace(child.key, child.line).second)
          node.children.push_back(child);
      }
    }
    node.expanded_bytes = 2;
    for (const YamlNode::Child& child : node.children) {
      node.expanded_bytes +=
          child.node->expanded_bytes +
          (node.value.is_object() ? child.key.size() + 3 : 0);
      node.depth = std::max(node.depth, child.node->depth);
    }
    if (++node.depth > kMaxTreeDepth)
      ThrowParseError(node.line,
                      absl::StrCat("the value ", MakeTooDeepError().message()));
    if (frame.anchor != YAML::NullAnchor) anchors_[frame.anchor] = frame.node;
    AttachNode(frame.node, node.line);
  }

  const bool is_source_unicode_;
  std::vector<NodePointer> documents_;
  std::vector<Frame> stack_;
  absl::flat_hash_map<YAML::anchor_t, NodePointer> anchors_;
  size_t total_bytes_ = 0;
  int last_line_ = 1;
  int document_start_ = -1;
};

}  // namespace

const YamlNode::Child* YamlNode::FindChild(std::string_view key) const {
  const auto it = std::ranges::find(children, key, &Child::key);
  return it == children.end() ? nullptr : &*it;
}

Json YamlNode::ExpandToJson() const {
  Json json = value;
  for (const Child& child : children) {
    if (json.is_array()) {
      json.push_back(child.node->ExpandToJson());
    } else {
      json[child.key] = child.node->ExpandToJson();
    }
  }
  return json;
}

absl::StatusOr<std::vector<NodePointer>> ParseYaml(const std::string& text) {
  std::istringstream stream(AppendEndMarker(text));
  TreeBuilder builder(text);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& error) {
    if (error.msg == YAML::ErrorMsg::DOC_IN_SCALAR) {
      return absl::InvalidArgumentError(
          absl::StrCat(builder.last_line(),
                       ": unterminated quoted string on or after this line"));
    }
    return absl::InvalidArgumentError(
        absl::StrCat(std::max(error.mark.line, 0) + 1, ": ", error.msg));
  }
  return builder.TakeDocuments();
}

}  // namespace mutant
