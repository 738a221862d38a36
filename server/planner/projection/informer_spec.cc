
#include "server/planner/projection/informer_spec.h"

#include <utility>

#include "absl/strings/escaping.h"
#include "base/crypto.h"
#include "manifest/json/json.h"
#include "server/planner/metadata_keys.h"

namespace mutant::planner {

Object ProjectPatchTarget(const Json& json) {
  Object object = ParseObjectMetadata(json);
  object.labels.clear();
  object.preserved_metadata.clear();
  std::erase_if(object.annotations, [](const auto& entry) {
    return entry.first != kPausedAnnotation;
  });
  return object;
}

ProjectedObject<DataDigests> ProjectDataDigests(const Json& json) {
  DataDigests digests;
  for (const char* field_name : {"data", "binaryData"}) {
    for (const auto& item : GetValueAt(json, {field_name}).items())
      digests.by_key[item.key()] =
          ComputeShortDigest({GetStringAt(item.value(), {})});
  }
  return {ProjectPatchTarget(json), std::move(digests)};
}

StringMap DecodeSecretData(const Json& secret) {
  StringMap data;
  for (const auto& item : GetValueAt(secret, {"data"}).items())
    absl::Base64Unescape(GetStringAt(item.value(), {}), &data[item.key()]);
  return data;
}

Json EncodeSecretData(const StringMap& data) {
  Json encoded = Json::object();
  for (const auto& [key, value] : data)
    encoded[key] = value.empty() ? Json() : Json(absl::Base64Escape(value));
  return encoded;
}

}  // namespace mutant::planner
