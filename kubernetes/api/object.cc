
#include "kubernetes/api/object.h"

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "manifest/json/json.h"

namespace mutant {

std::string_view ApiType::group() const {
  const size_t slash = api_version.find('/');
  return slash == std::string_view::npos ? "" : api_version.substr(0, slash);
}

int64_t GetResourceVersion(const Json& json) {
  int64_t resource_version = 0;
  return absl::SimpleAtoi(GetStringAt(json, {"metadata", "resourceVersion"}),
                          &resource_version)
             ? resource_version
             : 0;
}

Object ParseObjectMetadata(const Json& json) {
  const Json& metadata = GetValueAt(json, {"metadata"});
  Object object;
  object.ns = GetStringAt(metadata, {"namespace"});
  object.name = GetStringAt(metadata, {"name"});
  object.uid = GetStringAt(metadata, {"uid"});
  object.resource_version = GetResourceVersion(json);
  object.generation = GetIntAt(metadata, {"generation"});
  object.terminating = !GetStringAt(metadata, {"deletionTimestamp"}).empty();
  object.labels = GetStringMapAt(metadata, {"labels"});
  object.annotations = GetStringMapAt(metadata, {"annotations"});
  for (const Json& owner : GetListAt(metadata, {"ownerReferences"})) {
    if (GetBoolAt(owner, {"controller"})) {
      object.controller = {GetStringAt(owner, {"kind"}),
                           GetStringAt(owner, {"name"}),
                           GetStringAt(owner, {"uid"})};
    }
  }
  Json preserved_metadata = Json::object();
  for (const char* key : {"ownerReferences", "finalizers"})
    SetOrErase(preserved_metadata, key, GetValueAt(metadata, {key}));
  object.preserved_metadata = PrintJson(preserved_metadata);

  return object;
}

Json MakePreconditionMetadata(const Object& object) {
  Json metadata = ParseJsonOrNull(object.preserved_metadata);
  metadata["name"] = object.name;
  metadata["namespace"] = object.ns;
  metadata["uid"] = object.uid;
  metadata["resourceVersion"] = absl::StrCat(object.resource_version);
  return metadata;
}

}  // namespace mutant
