// Access to objects that a resource depends on but does not own.

#ifndef SERVER_PLANNER_PROJECTION_INFORMER_SPEC_H_
#define SERVER_PLANNER_PROJECTION_INFORMER_SPEC_H_

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "kubernetes/api/object.h"
#include "manifest/json/json.h"

namespace mutant::planner {

// Defines an informer: the type and selectors to watch, and the projection to
// cache. Instances must be constants, because they are identified by address.
// The informer starts when a plan first queries it.
struct InformerSpec {
  ApiType type;
  ObjectPointer (*project)(const Json&);
  std::string_view label_selector = {};
  std::string_view field_selector = {};
  // If the cluster does not serve `type`, the cache is empty and reports no
  // error.
  bool optional = false;
};

// An InformerSpec whose `project` returns a T. Queries through it return that
// type, so a kind cannot read a projection as the wrong one.
template <typename T>
struct TypedInformerSpec : InformerSpec {};

// `kProject` is a function from Json to Object or to a ProjectedObject.
template <auto kProject,
          typename T = std::invoke_result_t<decltype(kProject), const Json&>>
consteval TypedInformerSpec<T> MakeInformerSpec(
    const ApiType& type, std::string_view label_selector = {},
    std::string_view field_selector = {}, bool optional = false) {
  const auto project = [](const Json& json) -> ObjectPointer {
    return std::make_shared<const T>(kProject(json));
  };
  return {{type, project, label_selector, field_selector, optional}};
}

// Selects the object called `name` or, if that is empty, the objects with
// `index_key`. Always scoped to the parent resource's namespace.
struct ObjectQuery {
  const InformerSpec* informer_spec;
  std::string name;
  std::string index_key;

  friend auto operator<=>(const ObjectQuery&, const ObjectQuery&) = default;
};

// Keeps only the metadata that ObjectPatch::target requires.
Object ProjectPatchTarget(const Json& json);

// The projection of a ConfigMap or Secret: the digest of each value, by key.
struct DataDigests {
  StringMap by_key;
};
ProjectedObject<DataDigests> ProjectDataDigests(const Json& json);
inline constexpr auto kConfigMapInformer =
    MakeInformerSpec<ProjectDataDigests>(kConfigMaps);
inline constexpr auto kSecretInformer =
    MakeInformerSpec<ProjectDataDigests>(kSecrets);

// Returns a Secret's base64-decoded values. They must never appear in a status
// or an error message.
StringMap DecodeSecretData(const Json& secret);
// The inverse, as the `data` field of a patch. An empty value removes its key.
Json EncodeSecretData(const StringMap& data);

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_PROJECTION_INFORMER_SPEC_H_
