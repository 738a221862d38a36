#ifndef MANIFEST_YAML_TREE_H_
#define MANIFEST_YAML_TREE_H_

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "manifest/json/json.h"

namespace mutant {

// A YAML value and its source line. An alias shares its anchor's node, so the
// expanded size can be checked before any alias is expanded.
struct YamlNode {
  struct Child {
    std::string key;  // Empty in a list.
    int line = 0;
    std::shared_ptr<const YamlNode> node;
  };

  // The scalar, or an empty object or array.
  Json value;
  std::vector<Child> children;
  int line = 0;
  // The approximate JSON size and the nesting depth, with aliases expanded.
  size_t expanded_bytes = 0;
  int depth = 0;

  const Child* FindChild(std::string_view key) const;
  Json ExpandToJson() const;
};

// Parses every non-null document in `text` and resolves `<<` merge keys.
// INVALID_ARGUMENT errors have the form "LINE: message".
absl::StatusOr<std::vector<std::shared_ptr<const YamlNode>>> ParseYaml(
    const std::string& text);

}  // namespace mutant

#endif  // MANIFEST_YAML_TREE_H_
