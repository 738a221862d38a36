#ifndef MANIFEST_JSON_KEYED_LIST_H_
#define MANIFEST_JSON_KEYED_LIST_H_

#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "manifest/json/json.h"

namespace mutant {

// An index of a JSON list's entries by one field. The list must outlive it.
class KeyedList {
 public:
  // Returns nullopt unless each entry has a unique, non-empty string at `key`.
  static std::optional<KeyedList> Create(const Json& list,
                                         std::string_view key);

  const std::vector<std::string_view>& order() const { return order_; }
  // Returns null if no entry has the key `name`.
  const Json& operator[](std::string_view name) const;

 private:
  std::vector<std::string_view> order_;
  absl::flat_hash_map<std::string_view, const Json*> entries_;
};

// The fields that identify list entries in a manifest, in order of precedence.
inline constexpr std::string_view kListKeys[] = {"label", "name"};

}  // namespace mutant

#endif  // MANIFEST_JSON_KEYED_LIST_H_
