#include "server/kinds/key_ring/workload_peers.h"

#include <cstddef>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/config_reference.h"
#include "server/planner/projection/workload_rollout.h"

namespace mutant::planner::key_ring {
namespace {

constexpr size_t kMaxListedPods = 100;

// Returns the Secrets that `pod_spec` references and whose names end in
// kSecretSuffix.
std::vector<std::string> ListKeyRingSecrets(const Json& pod_spec) {
  std::set<std::string> names;
  for (const ConfigReference& reference : FindConfigReferences(pod_spec)) {
    if (reference.is_secret && reference.name.ends_with(kSecretSuffix))
      names.insert(reference.name);
  }
  return {names.begin(), names.end()};
}

// Returns the key IDs that a variant's pod has loaded, by Secret name. Null for
// other pods.
Json ParseKeyIds(const Json& pod) {
  return ParseJsonOrNull(
      GetStringAt(pod, {"metadata", "annotations", kKeyRingsAnnotation}));
}

// The projection is ParseKeyIds of the pod template, or null until the rollout
// is complete.
ProjectedObject<Json> ProjectVariant(const Json& json) {
  ProjectedObject<Json> object = {ProjectPatchTarget(json)};
  const Json& pod_template = GetValueAt(json, {"spec", "template"});
  // An orphaned Deployment is not restarted on rotation, so only its pods
  // count.
  if (IsVariant(object))
    object.index_keys = ListKeyRingSecrets(GetValueAt(pod_template, {"spec"}));
  if (ParseWorkloadRollout(kDeployments, json).state ==
      WorkloadRollout::kComplete)
    object.projection = ParseKeyIds(pod_template);
  return object;
}

struct KeyPod {
  absl::Time creation_time;
  Json key_ids_by_secret;
};

ProjectedObject<KeyPod> ProjectKeyPod(const Json& json) {
  ProjectedObject<KeyPod> object = {
      ProjectPatchTarget(json),
      {ParseTimestamp(GetStringAt(json, {"metadata", "creationTimestamp"}))
           .value_or(absl::UnixEpoch()),
       ParseKeyIds(json)}};
  if (GetStringAt(json, {"metadata", "annotations", kReloadsKeysAnnotation}) !=
      "true")
    object.index_keys = ListKeyRingSecrets(GetValueAt(json, {"spec"}));
  return object;
}

constexpr auto kVariantInformer =
    MakeInformerSpec<ProjectVariant>(kDeployments, kOwnerLabel);
constexpr auto kKeyPodInformer = MakeInformerSpec<ProjectKeyPod>(
    kPods, "", "status.phase!=Succeeded,status.phase!=Failed");

// Without `key_ids`, assumes the worst case: the peer lacks the next key, and
// still signs with a retiring key if there is one.
Peer MakeAnnotatedPeer(const KeyRing& ring, const Json& key_ids) {
  if (const std::string& signing_key_id = GetStringAt(key_ids, {"current"});
      !signing_key_id.empty())
    return ring.MakePeerState(signing_key_id,
                              GetStringListAt(key_ids, {"known"}));
  const std::vector<std::string> retiring_key_ids = ring.GetRetiringKeyIds();
  return {retiring_key_ids.empty() ? ring.current_key_id
                                   : retiring_key_ids.front()};
}

}  // namespace

Peers CollectPeers(const KeyRing& ring, const std::string& secret_name,
                   const ObservedState& observed) {
  Peers variants;
  for (const auto& variant :
       observed.ListObjectsByIndex(kVariantInformer, secret_name))
    variants["deployment/" + variant->name] =
        MakeAnnotatedPeer(ring, GetValueAt(variant->projection, {secret_name}));
  const bool is_variant_blocking = !ring.FindBlockingPeers(variants).empty();
  Peers peers = ring.peers;
  peers.merge(variants);
  if (ring.phase() == KeyRing::kSteady) return peers;

  size_t pod_count = 0;
  for (const auto& pod :
       observed.ListObjectsByIndex(kKeyPodInformer, secret_name)) {
    const Json& key_ids =
        GetValueAt(pod->projection.key_ids_by_secret, {secret_name});
    // A registered peer reports for itself, and a variant's Deployment stands
    // for its pods.
    if (ring.peers.contains(pod->name) ||
        (is_variant_blocking && !key_ids.is_null()))
      continue;
    // A pod reads the Secret after its creation.
    const bool is_current =
        pod->projection.creation_time >= (ring.phase() == KeyRing::kDistributing
                                              ? ring.distributed_at
                                              : ring.promoted_at);
    const Peers peer = {{"pod/" + pod->name, MakeAnnotatedPeer(ring, key_ids)}};
    if (!is_current && !ring.FindBlockingPeers(peer).empty() &&
        pod_count++ < kMaxListedPods)
      peers.insert_range(peer);
  }
  return peers;
}

}  // namespace mutant::planner::key_ring
