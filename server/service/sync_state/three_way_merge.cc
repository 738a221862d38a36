#include "server/service/sync_state/three_way_merge.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/json/keyed_list.h"
#include "server/service/git_ownership.h"

namespace mutant::service {
namespace {

// Null represents an absent value in all arguments and results.
class ThreeWayMerger {
 public:
  Json Merge(const Json& base, const Json& local, const Json& remote,
             const std::string& path) {
    if (local == remote || remote == base) return local;
    if (local == base) return remote;
    // A body omits empty labels and annotations, so null means an empty map.
    const bool is_metadata_map = path == "labels" || path == "annotations";
    // A patch is merged atomically, because null in a patch deletes a field.
    const bool is_atomic = path.ends_with("].patch");
    if (is_metadata_map ||
        (local.is_object() && remote.is_object() && !is_atomic))
      return MergeMaps(base, local, remote, path);
    if (local.is_array() && remote.is_array()) {
      for (const std::string_view key : kListKeys) {
        const auto lists = std::array{KeyedList::Create(base, key),
                                      KeyedList::Create(local, key),
                                      KeyedList::Create(remote, key)};
        if (lists[0] && lists[1] && lists[2])
          return MergeLists(*lists[0], *lists[1], *lists[2], path);
      }
    }
    conflicts_.push_back(path);
    return local;
  }

  std::vector<std::string> TakeConflicts() { return std::move(conflicts_); }

 private:
  Json MergeMaps(const Json& base, const Json& local, const Json& remote,
                 const std::string& path) {
    Json merged = Json::object();
    std::set<std::string> keys;
    for (const Json* side : {&local, &remote}) {
      for (const auto& item : side->items()) keys.insert(item.key());
    }
    for (const std::string& key : keys) {
      Json value = Merge(GetValueAt(base, {key}), GetValueAt(local, {key}),
                         GetValueAt(remote, {key}), FieldPath(path, key));
      if (!value.is_null()) merged[key] = std::move(value);
    }
    return merged;
  }

  Json MergeLists(const KeyedList& base, const KeyedList& local,
                  const KeyedList& remote, const std::string& path) {
    const bool use_local_order = local.order() != base.order();
    std::vector<std::string_view> order =
        (use_local_order ? local : remote).order();
    std::ranges::copy_if(
        (use_local_order ? remote : local).order(), std::back_inserter(order),
        [&](std::string_view name) {
          return (use_local_order ? local : remote)[name].is_null();
        });
    Json merged = Json::array();
    for (const std::string_view name : order) {
      const std::string entry_path = absl::StrCat(path, "[", name, "]");
      if (base[name].is_null() ||
          (!local[name].is_null() && !remote[name].is_null())) {
        merged.push_back(
            Merge(base[name], local[name], remote[name], entry_path));
      } else if (local[name] != base[name] && remote[name] != base[name]) {
        conflicts_.push_back(entry_path);
      }
    }
    return merged;
  }

  std::vector<std::string> conflicts_;
};

}  // namespace

MergeResult MergeBodies(const planner::Kind& kind, const Json& base,
                        const Json& local, const Json& remote,
                        std::string_view git_tracking_label) {
  const std::string_view variants_field = kind.traits().variants_field;
  // Without a common ancestor, treat `local` as applied over `remote`: it
  // replaces the spec, but removes no variant, label or annotation.
  Json synthetic_base = {{"spec", GetValueAt(remote, {"spec"})}};
  SetOrErase(synthetic_base["spec"], variants_field, nullptr);

  ThreeWayMerger merger;
  MergeResult merged;
  merged.body =
      merger.Merge(base.is_null() ? synthetic_base : base, local, remote, "");
  merged.conflicts = merger.TakeConflicts();
  for (const char* map_field : {"labels", "annotations"})
    SetOrErase(merged.body, map_field, GetValueAt(merged.body, {map_field}));
  if (FindGitOpsMarker(remote, git_tracking_label).empty()) return merged;

  Json git_body = remote;
  if (HasRuntimeVariants(remote) && !variants_field.empty())
    git_body["spec"][variants_field] =
        GetValueAt(merged.body, {"spec", variants_field});
  if (git_body != merged.body) merged.conflicts = {"git-managed fields"};
  merged.body = std::move(git_body);
  return merged;
}

}  // namespace mutant::service
