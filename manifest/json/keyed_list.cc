
#include "manifest/json/keyed_list.h"

#include <optional>
#include <string>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "manifest/json/json.h"

namespace mutant {

std::optional<KeyedList> KeyedList::Create(const Json& list,
                                           std::string_view key) {
  KeyedList keyed_list;
  for (const Json& entry : GetListAt(list, {})) {
    const std::string& name = GetStringAt(entry, {key});
    if (name.empty() || !keyed_list.entries_.emplace(name, &entry).second)
      return std::nullopt;
    keyed_list.order_.push_back(name);
  }
  return keyed_list;
}

const Json& KeyedList::operator[](std::string_view name) const {
  static const absl::NoDestructor<Json> kAbsent;
  const auto it = entries_.find(name);
  return it == entries_.end() ? *kAbsent : *it->second;
}

}  // namespace mutant
