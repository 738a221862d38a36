
#include "server/kinds/mutation/render/env.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/strip.h"

namespace mutant::planner::mutation {
namespace {

// Advances `value` past its next $(NAME) reference and returns NAME, or returns
// nullopt if there is none.
std::optional<std::string_view> ConsumeNextReference(std::string_view& value) {
  for (size_t dollar_index = value.find('$');
       dollar_index != std::string_view::npos; dollar_index = value.find('$')) {
    value.remove_prefix(dollar_index + 1);
    if (absl::ConsumePrefix(&value, "$") || !absl::ConsumePrefix(&value, "("))
      continue;  // $$ is an escaped $.
    const size_t end = value.find(')');
    if (end == std::string_view::npos) break;
    const std::string_view name = value.substr(0, end);
    value.remove_prefix(end + 1);
    return name;
  }
  return std::nullopt;
}

// Returns the first `root_count` entries and those that they reference, with
// each reference preceded by the first entry of its name.
Json OrderEntries(const Json::array_t& entries, size_t root_count) {
  absl::flat_hash_map<std::string_view, size_t> first_index_by_name;
  for (const auto [index, entry] : std::views::enumerate(entries))
    first_index_by_name.emplace(GetStringAt(entry, {"name"}), index);
  // The depth-first traversal uses an explicit stack, because a chain of
  // references can be as long as `entries`.
  struct StackFrame {
    size_t index;
    std::string_view unparsed_value;
  };
  std::vector<StackFrame> stack;
  std::vector<bool> visited(entries.size());
  const auto push_entry = [&](size_t index) {
    if (visited[index]) return;
    visited[index] = true;
    stack.push_back({index, GetStringAt(entries[index], {"value"})});
  };
  Json ordered = Json::array();
  for (size_t root_index = 0; root_index < root_count; ++root_index) {
    push_entry(root_index);
    while (!stack.empty()) {
      if (const auto reference =
              ConsumeNextReference(stack.back().unparsed_value)) {
        if (const auto it = first_index_by_name.find(*reference);
            it != first_index_by_name.end())
          push_entry(it->second);
      } else {
        ordered.push_back(entries[stack.back().index]);
        stack.pop_back();
      }
    }
  }
  return ordered;
}

}  // namespace

Json OrderEnv(const Json& env) {
  Json ordered = OrderEntries(GetListAt(env, {}), env.size());
  // Each pass reverses a cycle of references, which no order can expand.
  if (ordered != env &&
      ordered != OrderEntries(GetListAt(ordered, {}), env.size()))
    return env;
  return ordered;
}

Json OverrideEnv(const Json& env, const StringMap& overrides,
                 NewVariables new_variables) {
  Json::array_t entries;
  absl::flat_hash_set<std::string_view> applied_names;
  const auto add_override = [&](const StringMap::value_type& entry) {
    if (applied_names.insert(entry.first).second)
      entries.push_back({{"name", entry.first}, {"value", entry.second}});
  };
  for (const Json& entry : GetListAt(env, {})) {
    if (const auto it = overrides.find(GetStringAt(entry, {"name"}));
        it != overrides.end()) {
      add_override(*it);
    } else {
      entries.push_back(entry);
    }
  }
  const size_t existing_count = entries.size();
  std::ranges::for_each(overrides, add_override);
  return OrderEntries(entries, new_variables == NewVariables::kAll
                                   ? entries.size()
                                   : existing_count);
}

}  // namespace mutant::planner::mutation
