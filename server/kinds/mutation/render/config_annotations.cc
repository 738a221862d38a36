#include "server/kinds/mutation/render/config_annotations.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/crypto.h"
#include "manifest/json/json.h"
#include "manifest/names.h"
#include "server/kinds/key_ring/key_ring.h"
#include "server/kinds/mutation/render/render.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"

namespace mutant::planner::mutation {

namespace {

// The digests of the referenced ConfigMaps and Secrets, by "KIND/NAME" and key.
struct ReferencedData {
  Json all_keys;
  Json read_keys;
  bool is_incomplete = false;

  void AddReference(const ConfigReference& reference,
                    const ObservedState& observed) {
    const auto object = observed.GetObject(
        reference.is_secret ? kSecretInformer : kConfigMapInformer,
        reference.name);
    const std::string id = absl::StrCat(
        reference.is_secret ? "Secret/" : "ConfigMap/", reference.name);
    all_keys[id] = object == nullptr ? Json() : Json(object->projection.by_key);
    if (object == nullptr) {
      is_incomplete |= !reference.is_optional;
      return;
    }
    const StringMap& digests = object->projection.by_key;
    for (const std::string& key : reference.keys)
      is_incomplete |= !reference.is_optional && !digests.contains(key);
    for (const auto& [key, digest] : digests) {
      if (reference.keys.empty() || std::ranges::contains(reference.keys, key))
        read_keys[id][key] = digest;
    }
  }
};

}  // namespace

PodConfig ComputePodConfig(const std::vector<ConfigReference>& references,
                           const std::optional<std::string>& salt,
                           const LiveChild* live,
                           const ObservedState& observed) {
  if (references.empty()) return {};
  const PodConfig live_config = GetLiveConfig(live);
  Json key_ids_by_ring;
  ReferencedData data;
  for (const ConfigReference& reference : references) {
    if (reference.is_secret &&
        reference.name.ends_with(key_ring::kSecretSuffix)) {
      const auto secret =
          observed.GetObject(key_ring::kKeyRingSecretInformer, reference.name);
      // While the Secret is missing, the pods keep the keys that they have.
      const Json key_ids =
          secret != nullptr && secret->projection.ok()
              ? secret->projection->MakeKeyIdsJson()
              : GetValueAt(ParseJsonOrNull(GetValueOrEmpty(
                               live_config.annotations, kKeyRingsAnnotation)),
                           {reference.name});
      if (!key_ids.is_null()) key_ids_by_ring[reference.name] = key_ids;
      if (secret != nullptr && secret->projection.ok()) continue;
    }
    if (salt.has_value()) data.AddReference(reference, observed);
  }

  PodConfig config;
  if (!key_ids_by_ring.is_null())
    config.annotations.emplace(kKeyRingsAnnotation, PrintJson(key_ids_by_ring));
  if (data.all_keys.is_null()) return config;
  config.data_digest = ComputeShortDigest({*salt, PrintJson(data.read_keys)});
  std::string annotation =
      ComputeShortDigest({*salt, PrintJson(data.all_keys)});
  if (live != nullptr &&
      (data.is_incomplete || config.data_digest == live_config.data_digest)) {
    config.data_digest = live_config.data_digest;
    annotation = GetValueOrEmpty(live_config.annotations, kConfigAnnotation);
  }
  if (!annotation.empty())
    config.annotations.emplace(kConfigAnnotation, annotation);
  return config;
}

PodConfig GetLiveConfig(const LiveChild* deployment) {
  if (deployment == nullptr) return {};
  PodConfig config = {
      .data_digest =
          Fingerprint::FromDeployment(deployment).config_data_digest};
  for (const std::string_view key : {kConfigAnnotation, kKeyRingsAnnotation}) {
    if (const std::string_view value =
            GetValueOrEmpty(deployment->projection.pod_annotations, key);
        !value.empty())
      config.annotations.emplace(key, value);
  }
  return config;
}

Child MakeSaltSecret(const ParentResource& parent, Flavor flavor) {
  return MakeTokenSecret(parent,
                         absl::StrCat(ShortenName(parent.name), "-",
                                      GetShortKindName(flavor), "-salt"));
}

}  // namespace mutant::planner::mutation
