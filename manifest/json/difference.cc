#include "manifest/json/difference.h"

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/json/keyed_list.h"

namespace mutant {
namespace {

using Changes = std::vector<FieldChange>;

std::string FormatValue(const Json& value) {
  return value.is_null() ? "" : TruncateString(PrintJson(value), 400);
}

void CompareValues(const Json& before, const Json& after,
                   const std::string& path, Changes& changes);

// Returns the entry names present in both lists, in the order of `list`.
Json GetCommonEntryOrder(const KeyedList& list, const KeyedList& other) {
  Json order = Json::array();
  for (const std::string_view name : list.order()) {
    if (!other[name].is_null()) order.push_back(name);
  }
  return order;
}

void CompareLists(const KeyedList& before, const KeyedList& after,
                  const std::string& path, Changes& changes) {
  const auto compare_entry = [&](std::string_view name) {
    CompareValues(before[name], after[name], absl::StrCat(path, "[", name, "]"),
                  changes);
  };
  for (const std::string_view name : before.order()) compare_entry(name);
  for (const std::string_view name : after.order()) {
    if (before[name].is_null()) compare_entry(name);
  }
  CompareValues(GetCommonEntryOrder(before, after),
                GetCommonEntryOrder(after, before), path + " (order)", changes);
}

void CompareValues(const Json& before, const Json& after,
                   const std::string& path, Changes& changes) {
  if (before == after) return;
  if (before.is_object() && after.is_object()) {
    for (const auto& item : before.items())
      CompareValues(item.value(), GetValueAt(after, {item.key()}),
                    FieldPath(path, item.key()), changes);
    for (const auto& item : after.items()) {
      if (!before.contains(item.key()))
        CompareValues(nullptr, item.value(), FieldPath(path, item.key()),
                      changes);
    }
    return;
  }
  if (before.is_array() && after.is_array()) {
    for (const std::string_view key : kListKeys) {
      const std::optional<KeyedList> old_list = KeyedList::Create(before, key);
      const std::optional<KeyedList> new_list = KeyedList::Create(after, key);
      if (old_list && new_list) {
        CompareLists(*old_list, *new_list, path, changes);
        return;
      }
    }
    if (before.size() == after.size() && before[0].is_object()) {
      for (size_t i = 0; i < before.size(); ++i)
        CompareValues(before[i], after[i], FieldPath(path, i), changes);
      return;
    }
  }
  changes.push_back({path, FormatValue(before), FormatValue(after)});
}

}  // namespace

std::vector<FieldChange> ComputeFieldChanges(const Json& before,
                                             const Json& after) {
  Changes changes;
  CompareValues(before, after, "", changes);
  return changes;
}

}  // namespace mutant
