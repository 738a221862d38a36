
#include "kubernetes/patch/patch.h"

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field.h"
#include "manifest/json/json.h"

namespace mutant {
namespace {

constexpr std::string_view kPatchDirective = "$patch";
constexpr std::string_view kRetainKeysDirective = "$retainKeys";

// Returns the patch merge key of the list field `name`, or "" if the list is
// replaced atomically. The field name is sufficient, because Deployment lists
// with the same name have the same merge key.
std::string_view GetMergeKey(std::string_view name) {
  static constexpr std::pair<std::string_view, std::string_view> kMergeKeys[] =
      {{"containers", "name"},
       {"env", "name"},
       {"ephemeralContainers", "name"},
       {"hostAliases", "ip"},
       {"imagePullSecrets", "name"},
       {"initContainers", "name"},
       {"ports", "containerPort"},
       {"resourceClaims", "name"},
       {"schedulingGates", "name"},
       {"topologySpreadConstraints", "topologyKey"},
       {"volumeDevices", "devicePath"},
       {"volumeMounts", "mountPath"},
       {"volumes", "name"}};
  for (const auto& [list, key] : kMergeKeys) {
    if (list == name) return key;
  }
  return "";
}

absl::Status CheckMap(const Field& map, bool allow_directives);

absl::Status CheckList(const Field& list, std::string_view key,
                       bool allow_directives) {
  ASSIGN_OR_RETURN(const std::vector<Field> entries, list.GetList());
  for (const Field& entry : entries) {
    if (!key.empty() &&
        GetStringAt(entry.json(), {kPatchDirective}) != "replace") {
      RETURN_IF_ERROR(entry.CheckObject());
      if (!entry[key].json().is_string() && !entry[key].json().is_number())
        return entry[key].MakeError(
            "is required, because it is the merge key of the list");
    }
    if (entry.json().is_object())
      RETURN_IF_ERROR(CheckMap(entry, allow_directives && !key.empty()));
  }
  return absl::OkStatus();
}

absl::Status CheckDirective(const Field& map, const std::string& name,
                            bool allow_directives) {
  const Field field = map[name];
  if (name != kPatchDirective && name != kRetainKeysDirective)
    return field.MakeError(
        "is not supported; the directives are $patch and $retainKeys");
  if (!allow_directives)
    return field.MakeError(
        "is not allowed in a value that is replaced atomically");
  if (name == kPatchDirective) {
    const std::string& directive = GetStringAt(field.json(), {});
    return directive == "delete" || directive == "replace"
               ? absl::OkStatus()
               : field.MakeError("must be delete or replace");
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> retained,
                   field.GetStringList());
  const std::set<std::string> retained_keys(retained.begin(), retained.end());
  for (const auto& item : map.json().items()) {
    if (!item.key().starts_with('$') && !item.value().is_null() &&
        !retained_keys.contains(item.key()))
      return field.MakeError(absl::StrCat("must list ", QuoteString(item.key()),
                                          ", which the patch sets"));
  }
  return absl::OkStatus();
}

absl::Status CheckMap(const Field& map, bool allow_directives) {
  const bool allow_nested_directives =
      allow_directives && !map.json().contains(kPatchDirective);
  for (const auto& item : map.json().items()) {
    const std::string& name = item.key();
    if (name.starts_with('$')) {
      RETURN_IF_ERROR(CheckDirective(map, name, allow_directives));
    } else if (item.value().is_object()) {
      RETURN_IF_ERROR(CheckMap(map[name], allow_nested_directives));
    } else if (item.value().is_array()) {
      RETURN_IF_ERROR(
          CheckList(map[name], GetMergeKey(name), allow_nested_directives));
    }
  }
  return absl::OkStatus();
}

// Returns the value that `patch` produces when there is no existing value to
// merge into. Like kubectl, omits nulls, $retainKeys, and every map that
// contains a $patch directive.
Json StripDirectivesAndNulls(const Json& patch) {
  if (!patch.is_structured()) return patch;
  if (patch.contains(kPatchDirective)) return nullptr;
  Json stripped(patch.type());
  for (const auto& item : patch.items()) {
    Json value = StripDirectivesAndNulls(item.value());
    if (value.is_null() || item.key() == kRetainKeysDirective) continue;
    if (patch.is_array()) {
      stripped.push_back(std::move(value));
    } else {
      stripped[item.key()] = std::move(value);
    }
  }
  return stripped;
}

void MergeMap(Json& target, const Json& patch);

// Orders a merged list as kubectl does. Patched entries appear in patch order.
// Each unpatched entry stays before the existing entries that it preceded, and
// comes after newly added ones.
Json OrderMergedEntries(Json::array_t& entries, size_t original_count,
                        const std::vector<size_t>& patched_indexes) {
  const absl::flat_hash_set<size_t> patched_index_set(patched_indexes.begin(),
                                                      patched_indexes.end());
  Json result = Json::array();
  size_t next_original_index = 0;
  const auto append_unpatched = [&](size_t end_index) {
    for (; next_original_index < end_index; ++next_original_index) {
      if (!patched_index_set.contains(next_original_index))
        result.push_back(std::move(entries[next_original_index]));
    }
  };
  for (const size_t index : patched_indexes) {
    if (index < original_count) append_unpatched(index);
    result.push_back(std::move(entries[index]));
  }
  append_unpatched(original_count);
  return result;
}

// Identifies a list entry by its merge key and, for a port, its protocol.
// kubectl ignores the protocol, and so replaces 443/TCP when a patch adds
// 443/UDP.
using EntryKey = std::pair<Json, std::string>;

EntryKey GetEntryKey(const Json& entry, std::string_view key) {
  const std::string& protocol = GetStringAt(entry, {"protocol"});
  return {GetValueAt(entry, {key}),
          key != "containerPort" || protocol == "TCP" ? "" : protocol};
}

Json MergeList(Json::array_t entries, const Json& patch, std::string_view key) {
  if (!FindElementByField(patch, kPatchDirective, "replace").is_null())
    return StripDirectivesAndNulls(patch);
  // A deletion without a protocol deletes the port for every protocol.
  std::set<EntryKey> deleted_keys;
  std::set<Json> deleted_merge_keys;
  for (const Json& entry : patch) {
    if (!entry.contains(kPatchDirective)) continue;
    deleted_keys.insert(GetEntryKey(entry, key));
    if (!entry.contains("protocol"))
      deleted_merge_keys.insert(GetValueAt(entry, {key}));
  }
  std::erase_if(entries, [&](const Json& entry) {
    return deleted_keys.contains(GetEntryKey(entry, key)) ||
           deleted_merge_keys.contains(GetValueAt(entry, {key}));
  });

  const size_t original_count = entries.size();
  std::map<EntryKey, size_t> index_by_key;
  for (size_t i = 0; i < original_count; ++i)
    index_by_key.emplace(GetEntryKey(entries[i], key), i);
  std::vector<size_t> patched_indexes;
  absl::flat_hash_set<size_t> visited_indexes;
  for (const Json& entry : patch) {
    if (entry.contains(kPatchDirective)) continue;
    // An entry without a protocol patches the TCP port or, if there is none,
    // another.
    EntryKey entry_key = GetEntryKey(entry, key);
    if (const auto match = index_by_key.lower_bound(entry_key);
        !entry.contains("protocol") && match != index_by_key.end() &&
        match->first.first == entry_key.first)
      entry_key = match->first;
    const auto [it, inserted] = index_by_key.emplace(entry_key, entries.size());
    if (inserted) {
      entries.push_back(StripDirectivesAndNulls(entry));
    } else {
      MergeMap(entries[it->second], entry);
    }
    if (visited_indexes.insert(it->second).second)
      patched_indexes.push_back(it->second);
  }
  return OrderMergedEntries(entries, original_count, patched_indexes);
}

void MergeMap(Json& target, const Json& patch) {
  if (const std::string& directive = GetStringAt(patch, {kPatchDirective});
      !directive.empty()) {
    target = directive == "delete" ? Json::object() : patch;
    target.erase(kPatchDirective);
    return;
  }
  if (patch.contains(kRetainKeysDirective)) {
    Json retained = Json::object();
    for (const Json& name : GetValueAt(patch, {kRetainKeysDirective})) {
      if (const auto it = target.find(GetStringAt(name, {}));
          it != target.end())
        retained.emplace(it.key(), *it);
    }
    target = std::move(retained);
  }
  for (const auto& [name, value] : patch.get_ref<const Json::object_t&>()) {
    if (name == kRetainKeysDirective) continue;
    Json& target_value = target[name];
    if (target_value.is_object() && value.is_object()) {
      MergeMap(target_value, value);
    } else if (target_value.is_array() && value.is_array() &&
               !GetMergeKey(name).empty()) {
      target_value =
          MergeList(std::move(target_value.get_ref<Json::array_t&>()), value,
                    GetMergeKey(name));
    } else {
      target_value = StripDirectivesAndNulls(value);
    }
    if (target_value.is_null()) target.erase(name);
  }
}

}  // namespace

absl::StatusOr<Json> PatchDeployment(Json deployment, const Field& patch) {
  RETURN_IF_ERROR(patch.CheckObject());
  RETURN_IF_ERROR(CheckMap(patch, /*allow_directives=*/true));
  MergeMap(deployment, patch.json());
  return deployment;
}

}  // namespace mutant
