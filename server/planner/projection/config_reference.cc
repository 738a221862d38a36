#include "server/planner/projection/config_reference.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/planner/projection/pod_template.h"

namespace mutant::planner {
namespace {

std::vector<std::string> ListSelectedKeys(const Json& selector) {
  if (selector.contains("key")) return {GetStringAt(selector, {"key"})};
  std::vector<std::string> keys;
  for (const Json& item : GetListAt(selector, {"items"}))
    keys.push_back(GetStringAt(item, {"key"}));
  return keys;
}

// Returns an empty list if a container mounts the whole volume.
std::vector<std::string> ListMountedSubPaths(const Json& pod_spec,
                                             const std::string& volume_name) {
  std::vector<std::string> sub_paths;
  for (const char* list_field : kContainerLists) {
    for (const Json& container : GetListAt(pod_spec, {list_field})) {
      for (const Json& mount : GetListAt(container, {"volumeMounts"})) {
        if (GetStringAt(mount, {"name"}) == volume_name &&
            sub_paths.emplace_back(GetStringAt(mount, {"subPath"})).empty())
          return {};
      }
    }
  }
  return sub_paths;
}

}  // namespace

std::vector<ConfigReference> FindConfigReferences(const Json& pod_spec) {
  std::vector<ConfigReference> references;
  const auto add_references =
      [&](const Json& source, std::string_view config_map_field,
          std::string_view secret_field, const std::string& env_name = "",
          const std::vector<std::string>& sub_paths = {}) {
        for (const std::string_view field : {config_map_field, secret_field}) {
          const Json& selector = GetValueAt(source, {field});
          const std::string& name = GetStringAt(
              selector,
              {selector.contains("secretName") ? "secretName" : "name"});
          if (name.empty()) continue;
          const std::vector<std::string> keys = ListSelectedKeys(selector);
          references.push_back({field == secret_field, name, env_name,
                                keys.empty() ? sub_paths : keys,
                                GetBoolAt(selector, {"optional"})});
        }
      };
  for (const char* list_field : kContainerLists) {
    for (const Json& container : GetListAt(pod_spec, {list_field})) {
      for (const Json& entry : GetListAt(container, {"env"}))
        add_references(GetValueAt(entry, {"valueFrom"}), "configMapKeyRef",
                       "secretKeyRef", GetStringAt(entry, {"name"}));
      for (const Json& source : GetListAt(container, {"envFrom"}))
        add_references(source, "configMapRef", "secretRef");
    }
  }
  for (const Json& volume : GetListAt(pod_spec, {"volumes"})) {
    add_references(
        volume, "configMap", "secret", "",
        ListMountedSubPaths(pod_spec, GetStringAt(volume, {"name"})));
    for (const Json& source : GetListAt(volume, {"projected", "sources"}))
      add_references(source, "configMap", "secret");
  }
  return references;
}

}  // namespace mutant::planner
