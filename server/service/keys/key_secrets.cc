#include "server/service/keys/key_secrets.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "kubernetes/client/client.h"
#include "manifest/field.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/limits.h"
#include "manifest/names.h"
#include "manifest/resource_status.h"
#include "server/kinds/key_ring/key_ring.h"
#include "server/kinds/key_ring/kind.h"
#include "server/kinds/unlock_node/kind.h"
#include "server/kinds/unlock_node/rotation_state.h"
#include "server/service/errors.h"
#include "server/service/resources/apply.h"
#include "server/service/retry.h"

namespace mutant::service {
namespace {

using planner::key_ring::KeyRing;

// WatchKeys is triggered by status changes. Periodic refetching covers periods
// in which no controller writes status.
constexpr absl::Duration kRefetchInterval = absl::Seconds(30);
constexpr size_t kMaxImportedKeys = 16;

std::string GetKeySecretName(const Key& key) {
  return absl::StrCat(key.name, GetKind(key).traits().keys_secret_suffix);
}

absl::Status CheckScopeAndCluster(const ServiceContext& context,
                                  const Key& key) {
  RETURN_IF_ERROR(context.scope.CheckContains(key));
  if (context.cluster != nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the keys of ", key,
      " are stored in a Secret, and mutantd is running without a cluster"));
}

// `edit` receives the Secret and returns a patch, or null for no change. It is
// called again after a conflict.
absl::Status EditSecret(
    const ServiceContext& context, const Key& key,
    absl::FunctionRef<absl::StatusOr<Json>(const Json& secret)> edit) {
  RETURN_IF_ERROR(CheckScopeAndCluster(context, key));
  RETURN_IF_ERROR(GetResource(context, key).status());
  const std::string name = GetKeySecretName(key);
  const auto attempt = [&]() -> absl::StatusOr<AttemptResult> {
    const absl::StatusOr<kube::ApiResponse> secret =
        context.cluster->Send(kube::MakeGetRequest(kSecrets, key.ns, name));
    if (!secret.ok())
      return WrapClusterError(absl::StrCat("cannot read the keys of ", key),
                              secret.status());
    ASSIGN_OR_RETURN(Json patch, edit(secret->body));
    if (patch.is_null()) return AttemptResult::kDone;
    for (const char* field : {"name", "namespace", "uid", "resourceVersion"})
      patch["metadata"][field] = GetValueAt(secret->body, {"metadata", field});
    const absl::Status status =
        context.cluster->Send(kube::MakePatchRequest(kSecrets, patch)).status();
    if (status.ok()) return AttemptResult::kDone;
    if (absl::IsAborted(status)) return AttemptResult::kConflict;
    return WrapClusterError("cannot write Secret " + name, status);
  };
  // All peers of a key ring can write its Secret at once, so the maximum delay
  // is long.
  ASSIGN_OR_RETURN(
      const AttemptResult result,
      RetryOnConflict(context, /*max_delay=*/absl::Milliseconds(500), attempt));
  if (result == AttemptResult::kDone) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(
      "Secret ", name, " had repeated write conflicts; retry the request"));
}

absl::Status EditRing(const ServiceContext& context, const Key& key,
                      absl::FunctionRef<absl::Status(KeyRing&)> edit) {
  return EditSecret(
      context, key, [&](const Json& secret) -> absl::StatusOr<Json> {
        ASSIGN_OR_RETURN(KeyRing ring, KeyRing::FromSecret(secret));
        const Json before = ring.ToSecret(key.name);
        RETURN_IF_ERROR(edit(ring));
        Json after = ring.ToSecret(key.name);
        return after == before ? Json() : std::move(after);
      });
}

absl::Status EditVersions(
    const ServiceContext& context, const Key& key,
    absl::FunctionRef<absl::Status(planner::unlock_node::KeyVersions&)> edit) {
  return EditSecret(
      context, key, [&](const Json& secret) -> absl::StatusOr<Json> {
        auto state = planner::unlock_node::RotationState::FromSecret(secret);
        if (state.versions.current == 0)
          return absl::FailedPreconditionError(
              absl::StrCat(key, " is not initialized; see its status"));
        RETURN_IF_ERROR(edit(state.versions));
        return state.ToPatch();
      });
}

absl::Status CheckPeerCapacity(const KeyRing& ring, const std::string& peer) {
  if (ring.peers.size() < planner::key_ring::kMaxPeers ||
      ring.peers.contains(peer))
    return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("a key ring can have at most ", planner::key_ring::kMaxPeers,
                   " peers; remove inactive peers"));
}

// The length limit lets kMaxPeers names fit in the Secret's annotation.
absl::Status CheckPeerName(const std::string& peer) {
  RETURN_IF_ERROR(CheckMaxLength("peer", peer, 100));
  return CheckDnsSubdomain("peer", peer);
}

absl::Status CheckKeyId(std::string_view field, const std::string& id) {
  return id.empty() ? FieldError(field, "is required")
                    : CheckLabelValue(field, id);
}

// Registers `peer` unless it is empty.
absl::StatusOr<RingKeys> ReadKeys(const ServiceContext& context, const Key& key,
                                  const std::string& peer,
                                  const CallContext& call_context) {
  RingKeys keys;
  RETURN_IF_ERROR(EditRing(context, key, [&](KeyRing& ring) {
    keys = {ring.current_key_id, ring.keys};
    if (peer.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(CheckPeerCapacity(ring, peer));
    ring.peers.emplace(peer, planner::key_ring::Peer{ring.current_key_id});
    return call_context.CheckActive();
  }));
  return keys;
}

absl::Status CheckImportedKeys(
    const std::vector<std::pair<std::string, std::string>>& keys) {
  if (keys.empty() || keys.size() > kMaxImportedKeys)
    return FieldError("keys",
                      absl::StrCat("count must be from 1 to ", kMaxImportedKeys,
                                   ", got ", keys.size()));
  std::set<std::string_view> ids;
  for (const auto& [id, value] : keys) {
    const std::string field = FieldPath("keys", ids.size());
    RETURN_IF_ERROR(CheckKeyId(field + ".id", id));
    if (!ids.insert(id).second)
      return FieldError(field + ".id", "duplicates the ID of an earlier key");
    if (value.size() < 16 || value.size() > 4096)
      return FieldError(
          field + ".value",
          absl::StrCat("must be text of 16 to 4096 bytes, got ", value.size()));
    if (value.contains('\0'))
      return FieldError(field + ".value", "must be text without NUL bytes");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<RingKeys> FetchKeys(const ServiceContext& context,
                                   const Key& key, const std::string& peer,
                                   const CallContext& call_context) {
  RETURN_IF_ERROR(CheckPeerName(peer));
  return ReadKeys(context, key, peer, call_context);
}

absl::Status WatchKeys(
    const ServiceContext& context, const Key& key, const std::string& peer,
    const CallContext& call_context,
    absl::FunctionRef<absl::Status(const storage::Resource&, const RingKeys&)>
        send) {
  RETURN_IF_ERROR(CheckPeerName(peer));
  ChangeNotifier notifier(context, key);
  std::optional<RingKeys> last_sent_keys;
  std::pair<std::string, std::vector<std::string>> last_key_ids;
  absl::Time refetch_at = absl::InfinitePast();
  while (true) {
    ASSIGN_OR_RETURN(const std::optional<storage::Resource> resource,
                     context.store.Get(key));
    if (!resource.has_value()) return MakeResourceNotFoundError(key);
    const KeyRingStatus status =
        ResourceStatus::Parse(ParseJsonOrNull(resource->sync_report.status))
            .key_ring;
    const std::pair key_ids = {status.signing_key_id, status.accepted_key_ids};
    if (std::exchange(last_key_ids, key_ids) != key_ids ||
        absl::Now() >= refetch_at) {
      refetch_at = absl::Now() + kRefetchInterval;
      // Register only on the first read: a removed peer rejoins by ReportKeys.
      ASSIGN_OR_RETURN(
          const RingKeys keys,
          ReadKeys(context, key, last_sent_keys.has_value() ? "" : peer,
                   call_context));
      if (std::exchange(last_sent_keys, keys) != keys)
        RETURN_IF_ERROR(send(*resource, keys));
    }
    if (absl::Status wait_status =
            notifier.Wait({refetch_at, call_context.is_cancelled});
        !wait_status.ok() && !absl::IsDeadlineExceeded(wait_status))
      return wait_status;
  }
}

absl::Status ReportKeys(const ServiceContext& context, const Key& key,
                        const std::string& peer,
                        const std::string& signing_key_id,
                        const std::vector<std::string>& loaded_key_ids,
                        const CallContext& call_context) {
  RETURN_IF_ERROR(CheckPeerName(peer));
  RETURN_IF_ERROR(CheckKeyId("signing", signing_key_id));
  if (!std::ranges::contains(loaded_key_ids, signing_key_id))
    return FieldError("held", "must include the key ID in the field signing");
  return EditRing(context, key, [&](KeyRing& ring) {
    if (!ring.HasEverContained(signing_key_id))
      return FieldError("signing", absl::StrCat(QuoteString(signing_key_id),
                                                " is not a key of this ring"));
    RETURN_IF_ERROR(CheckPeerCapacity(ring, peer));
    ring.peers[peer] = ring.MakePeerState(signing_key_id, loaded_key_ids);
    if (signing_key_id != ring.current_key_id) ring.overlap_started_at.reset();
    return call_context.CheckActive();
  });
}

absl::Status RemovePeer(const ServiceContext& context, const Key& key,
                        const std::string& peer, bool allow_missing) {
  if (peer.starts_with("pod/"))
    return FieldError(
        "peer",
        "a pod remains a peer while it runs with old keys; delete the pod");
  if (peer.starts_with("deployment/"))
    return FieldError("peer",
                      "a variant remains a peer while its pods use the key "
                      "ring; fix the variant, scale it to 0 or remove it");
  RETURN_IF_ERROR(CheckPeerName(peer));
  return EditRing(context, key, [&](KeyRing& ring) {
    return ring.peers.erase(peer) > 0 || allow_missing
               ? absl::OkStatus()
               : absl::NotFoundError(
                     absl::StrCat(key, " has no peer ", QuoteString(peer)));
  });
}

absl::Status RequestRotation(const ServiceContext& context, const Key& key) {
  if (&GetKind(key) == &planner::unlock_node::GetUnlockNodeKind()) {
    return EditVersions(
        context, key, [&](planner::unlock_node::KeyVersions& versions) {
          versions.rotation_requested_at =
              versions.rotation_requested_at.value_or(context.Now());
          return absl::OkStatus();
        });
  }
  if (&GetKind(key) != &planner::key_ring::GetControllerStateKind())
    return FieldError("kind",
                      "must be ControllerState or UnlockNode, got " + key.kind);
  return EditRing(context, key, [&](KeyRing& ring) {
    ring.rotation_requested_at =
        std::min(ring.rotation_requested_at, context.Now());
    return absl::OkStatus();
  });
}

absl::Status ImportKeys(
    const ServiceContext& context, const Author& author, const Key& key,
    const std::vector<std::pair<std::string, std::string>>& keys) {
  RETURN_IF_ERROR(CheckImportedKeys(keys));
  RETURN_IF_ERROR(CheckScopeAndCluster(context, key));
  const planner::AdmittedManifest empty_manifest = {&GetKind(key), key.ns,
                                                    key.name, Json::object()};
  RETURN_IF_ERROR(empty_manifest.kind->Validate(
      key.name, Field(empty_manifest.body)["spec"]));
  // Create the Secret first; otherwise the reconciler would generate keys.
  Json secret = KeyRing::Create(context.Now(), keys).ToSecret(key.name);
  secret["metadata"]["namespace"] = key.ns;
  absl::StatusOr<kube::ApiResponse> reply =
      context.cluster->Send(kube::MakeCreateRequest(kSecrets, secret));
  if (absl::IsAlreadyExists(reply.status()))
    reply = context.cluster->Send(
        kube::MakeGetRequest(kSecrets, key.ns, GetKeySecretName(key)));
  if (!reply.ok())
    return WrapClusterError("cannot write Secret " + GetKeySecretName(key),
                            reply.status());
  ASSIGN_OR_RETURN(const KeyRing ring, KeyRing::FromSecret(reply->body));
  if (!std::ranges::all_of(keys, [&](const auto& imported_key) {
        return GetValueOrEmpty(ring.keys, imported_key.first) ==
               imported_key.second;
      })) {
    return absl::AlreadyExistsError(
        absl::StrCat(key,
                     " already has keys; import before creating a ring, or "
                     "delete the ring and Secret ",
                     GetKeySecretName(key), " first"));
  }
  const absl::Status create_status =
      CreateResource(context, {author}, empty_manifest).status();
  return absl::IsAlreadyExists(create_status) ? absl::OkStatus()
                                              : create_status;
}

absl::Status RevokeKey(const ServiceContext& context, const Key& key,
                       const std::string& id) {
  RETURN_IF_ERROR(CheckKeyId("id", id));
  return EditRing(context, key, [&](KeyRing& ring) {
    if (!ring.HasEverContained(id))
      return absl::NotFoundError(
          absl::StrCat(key, " has no key ", QuoteString(id)));
    ring.RevokeKey(id, context.Now());
    return absl::OkStatus();
  });
}

absl::StatusOr<int64_t> RetireVersions(const ServiceContext& context,
                                       const Key& key, int64_t below_version) {
  int64_t min_version = 0;
  RETURN_IF_ERROR(EditVersions(
      context, key, [&](planner::unlock_node::KeyVersions& versions) {
        if (below_version < 0 || below_version > versions.current)
          return FieldError(
              "below", absl::StrCat("must be from 1 to the current version, ",
                                    versions.current, ", got ", below_version));
        min_version = below_version == 0 ? versions.current : below_version;
        versions.desired_min_decryption_version = min_version;
        return absl::OkStatus();
      }));
  return min_version;
}

}  // namespace mutant::service
