#include "server/kinds/key_ring/key_ring.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "manifest/json/json.h"
#include "manifest/names.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/plan.h"

namespace mutant::planner::key_ring {
namespace {

// Keys in the stored annotation.
constexpr char kKeyIdPrefixKey[] = "lineage";
constexpr char kOverlapStartTimeKey[] = "quietSince";

// Adds a random key to `ring` and returns its ID.
std::string GenerateKey(KeyRing& ring) {
  std::string id = absl::StrCat(ring.key_id_prefix, "-", ++ring.last_serial);
  ring.keys[id] = GenerateToken();
  return id;
}

void PromoteNextKey(KeyRing& ring, absl::Time now) {
  ring.current_key_id = std::exchange(ring.next_key_id, "");
  ring.promoted_at = now;
  ring.rotation_requested_at = absl::InfiniteFuture();
  ring.overlap_started_at.reset();
}

}  // namespace

KeyRing KeyRing::Create(
    absl::Time now,
    const std::vector<std::pair<std::string, std::string>>& imported_keys) {
  KeyRing ring;
  ring.key_id_prefix = GenerateRandomHex(4);
  ring.promoted_at = now;
  for (const auto& [id, key] : imported_keys)
    ring.keys[ring.imported_key_ids.emplace_back(id)] = key;
  ring.current_key_id =
      imported_keys.empty() ? GenerateKey(ring) : imported_keys.front().first;
  return ring;
}

KeyRing::Phase KeyRing::phase() const {
  if (!next_key_id.empty()) return kDistributing;
  return keys.size() > 1 ? kRetiring : kSteady;
}

std::vector<std::string> KeyRing::GetRetiringKeyIds() const {
  std::vector<std::string> ids;
  for (const auto& [id, key] : keys) {
    if (id != current_key_id && id != next_key_id) ids.push_back(id);
  }
  return ids;
}

absl::Time KeyRing::GetRotationDueTime(const RotationSchedule& schedule) const {
  const absl::Time due_time =
      std::min(promoted_at + schedule.period, rotation_requested_at);
  // A rotation cannot start until the previous rotation's overlap has ended.
  return phase() == kRetiring && overlap_started_at.has_value()
             ? std::max(due_time, *overlap_started_at + schedule.overlap)
             : due_time;
}

bool KeyRing::HasEverContained(std::string_view id) const {
  if (std::ranges::contains(imported_key_ids, id)) return true;
  int64_t key_serial = 0;
  return absl::ConsumePrefix(&id, key_id_prefix + "-") &&
         absl::SimpleAtoi(id, &key_serial) && key_serial <= last_serial;
}

Json KeyRing::MakeKeyIdsJson() const {
  Json key_ids = {{"current", current_key_id}};
  for (const auto& [id, key] : keys) key_ids["known"].push_back(id);
  return key_ids;
}

std::vector<std::string> KeyRing::FindBlockingPeers(
    const Peers& all_peers) const {
  std::vector<std::string> names;
  for (const auto& [name, peer] : all_peers) {
    if (phase() == kDistributing
            ? peer.next_key_id != next_key_id
            : phase() == kRetiring && peer.signing_key_id != current_key_id)
      names.push_back(name);
  }
  return names;
}

absl::Time KeyRing::GetNextStepTime(const Peers& all_peers,
                                    const RotationSchedule& schedule) const {
  if (!FindBlockingPeers(all_peers).empty()) return absl::InfiniteFuture();
  if (phase() == kSteady) return GetRotationDueTime(schedule);
  return phase() == kRetiring && overlap_started_at.has_value()
             ? *overlap_started_at + schedule.overlap
             : absl::InfinitePast();
}

void KeyRing::AdvanceRotation(absl::Time now) {
  switch (phase()) {
    case kSteady:
      next_key_id = GenerateKey(*this);
      distributed_at = now;
      break;
    case kDistributing:
      PromoteNextKey(*this, now);
      break;
    case kRetiring:
      if (!overlap_started_at.has_value()) {
        overlap_started_at = now;
        break;
      }
      for (const std::string& id : GetRetiringKeyIds()) keys.erase(id);
      overlap_started_at.reset();
  }
}

Peer KeyRing::MakePeerState(
    const std::string& signing_key_id,
    const std::vector<std::string>& known_key_ids) const {
  return {signing_key_id,
          std::ranges::contains(known_key_ids, next_key_id) ? next_key_id : ""};
}

void KeyRing::RevokeKey(const std::string& id, absl::Time now) {
  keys.erase(id);
  if (id == next_key_id) next_key_id.clear();
  if (id != current_key_id) return;
  if (next_key_id.empty()) next_key_id = GenerateKey(*this);
  PromoteNextKey(*this, now);
}

Json KeyRing::ToSecret(std::string_view ring_name) const {
  Json state = {{"next", next_key_id},
                {"since", absl::ToUnixMillis(promoted_at)},
                {"distributedAt", absl::ToUnixMillis(distributed_at)},
                {kKeyIdPrefixKey, key_id_prefix},
                {"serial", last_serial},
                {"imported", imported_key_ids}};
  if (rotation_requested_at != absl::InfiniteFuture())
    state["requestedAt"] = absl::ToUnixMillis(rotation_requested_at);
  if (overlap_started_at.has_value())
    state[kOverlapStartTimeKey] = absl::ToUnixMillis(*overlap_started_at);
  for (const auto& [name, peer] : peers)
    state["peers"][name] = Json::array({peer.signing_key_id, peer.next_key_id});
  return {{"metadata",
           {{"name", absl::StrCat(ring_name, kSecretSuffix)},
            {"labels", {{kKeyRingLabel, ConvertNameToLabelValue(ring_name)}}},
            {"annotations", {{kStateAnnotation, PrintJson(state)}}}}},
          {"data", EncodeSecretData({{"current", keys.at(current_key_id)},
                                     {"current-id", current_key_id},
                                     {"keys", PrintJson(keys)}})}};
}

absl::StatusOr<KeyRing> KeyRing::FromSecret(const Json& secret) {
  const Json& metadata = GetValueAt(secret, {"metadata"});
  const Json state =
      ParseJsonOrNull(GetStringAt(metadata, {"annotations", kStateAnnotation}));
  const StringMap data = DecodeSecretData(secret);
  KeyRing ring;
  ring.keys =
      GetStringMapAt(ParseJsonOrNull(GetValueOrEmpty(data, "keys")), {});
  ring.current_key_id = GetValueOrEmpty(data, "current-id");
  ring.next_key_id = GetStringAt(state, {"next"});
  ring.promoted_at = absl::FromUnixMillis(GetIntAt(state, {"since"}));
  ring.distributed_at =
      absl::FromUnixMillis(GetIntAt(state, {"distributedAt"}));
  if (state.contains("requestedAt"))
    ring.rotation_requested_at =
        absl::FromUnixMillis(GetIntAt(state, {"requestedAt"}));
  if (state.contains(kOverlapStartTimeKey))
    ring.overlap_started_at =
        absl::FromUnixMillis(GetIntAt(state, {kOverlapStartTimeKey}));
  ring.key_id_prefix = GetStringAt(state, {kKeyIdPrefixKey});
  ring.last_serial = GetIntAt(state, {"serial"});
  ring.imported_key_ids = GetStringListAt(state, {"imported"});
  for (const auto& item : GetValueAt(state, {"peers"}).items()) {
    if (const std::vector<std::string> ids = GetStringListAt(item.value(), {});
        ids.size() == 2)
      ring.peers[item.key()] = {ids[0], ids[1]};
  }
  if (!GetValueAt(metadata, {"labels"}).contains(kKeyRingLabel) ||
      ring.key_id_prefix.empty() || !ring.keys.contains(ring.current_key_id) ||
      ring.keys[ring.current_key_id] != GetValueOrEmpty(data, "current") ||
      (!ring.next_key_id.empty() && !ring.keys.contains(ring.next_key_id))) {
    return absl::FailedPreconditionError(absl::StrCat(
        "Secret ", GetStringAt(metadata, {"name"}),
        " is not a key ring in mutantd's format and was not modified; restore "
        "it, or delete it and import its keys with `mutantctl keys import`"));
  }
  return ring;
}

std::string_view GetPhaseName(KeyRing::Phase phase) {
  switch (phase) {
    case KeyRing::kSteady:
      return "Steady";
    case KeyRing::kDistributing:
      return "Distributing";
    case KeyRing::kRetiring:
      return "Retiring";
  }
  std::unreachable();
}

ProjectedObject<absl::StatusOr<KeyRing>> ProjectKeyRingSecret(
    const Json& json) {
  return {ProjectPatchTarget(json), KeyRing::FromSecret(json)};
}

}  // namespace mutant::planner::key_ring
