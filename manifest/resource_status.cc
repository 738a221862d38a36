#include "manifest/resource_status.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "manifest/json/json.h"

namespace mutant {
namespace {

std::optional<int64_t> GetOptionalInt(const Json& object,
                                      std::string_view key) {
  if (!GetValueAt(object, {key}).is_number_integer()) return std::nullopt;
  return GetIntAt(object, {key});
}

std::string GetScalarAsString(const Json& object, std::string_view key) {
  const Json& value = GetValueAt(object, {key});
  return value.is_number() ? PrintJson(value) : GetStringAt(value, {});
}

KeyRingStatus ParseKeyRing(const Json& status) {
  KeyRingStatus key_ring = {
      .phase = GetStringAt(status, {"phase"}),
      .signing_key_id = GetStringAt(status, {"current"}),
      .accepted_key_ids = GetStringListAt(status, {"known"}),
      .retiring_key_ids = GetStringListAt(status, {"retiring"}),
      .due_time = ParseTimestamp(GetStringAt(status, {"due"})),
      .peers = {}};
  // The server writes this list in sorted order.
  const std::vector<std::string> blocking_peers =
      GetStringListAt(status, {"heldUpBy"});
  for (const auto& peer : GetValueAt(status, {"peers"}).items()) {
    key_ring.peers.push_back(
        {.name = peer.key(),
         .signing_key_id = GetStringAt(peer.value(), {"current"}),
         .next_key_id = GetStringAt(peer.value(), {"target"}),
         .is_blocking =
             std::ranges::binary_search(blocking_peers, peer.key())});
  }
  return key_ring;
}

std::vector<UnlockPartStatus> ParseUnlockParts(const Json& status) {
  std::vector<UnlockPartStatus> parts;
  for (const char* name : {"unlock", "unlocker", "rotator"}) {
    const Json& part = GetValueAt(status, {name});
    if (part.is_null()) continue;
    parts.push_back({.name = name,
                     .current = GetScalarAsString(part, "current"),
                     .target = GetScalarAsString(part, "target"),
                     .retiring = GetScalarAsString(part, "retiring"),
                     .due_time = ParseTimestamp(GetStringAt(part, {"due"}))});
  }
  return parts;
}

std::optional<KcdAttemptStatus> ParseKcdAttempt(const Json& status) {
  // A Mutation also has status.rollout, but without `step`.
  const Json& rollout = GetValueAt(status, {"rollout"});
  if (!rollout.contains("step")) return std::nullopt;
  return KcdAttemptStatus{.version = GetStringAt(rollout, {"version"}),
                          .start_time = GetStringAt(rollout, {"started"}),
                          .completed_steps = GetStringListAt(rollout, {"done"}),
                          .current_step = GetStringAt(rollout, {"step"}),
                          .failure = GetStringAt(rollout, {"failure"})};
}

std::vector<KcdHistoryEntry> ParseKcdHistory(const Json& status) {
  std::vector<KcdHistoryEntry> history;
  for (const Json& entry : GetListAt(status, {"history"})) {
    history.push_back({.version = GetStringAt(entry, {"version"}),
                       .state = GetStringAt(entry, {"status"}),
                       .time = GetStringAt(entry, {"time"}),
                       .steps = GetStringListAt(entry, {"steps"}),
                       .message = GetStringAt(entry, {"message"})});
  }
  return history;
}

}  // namespace

Json StatusCondition::ToJson() const {
  Json json = {{"type", type},
               {"status", is_true ? "True" : "False"},
               {"reason", reason},
               {"message", message}};
  if (!last_transition_time.empty())
    json["lastTransitionTime"] = last_transition_time;
  return json;
}

Json VariantStatus::ToJson() const {
  Json json = Json::object();
  json["label"] = label;
  json["state"] = state;
  if (!reason.empty()) json["reason"] = reason;
  if (!message.empty()) json["message"] = message;
  if (!deployment.empty()) json["deployment"] = deployment;
  if (replicas.has_value()) json["replicas"] = *replicas;
  if (ready_replicas.has_value()) json["readyReplicas"] = *ready_replicas;
  return json;
}

ResourceStatus ResourceStatus::ParseWithoutVariants(const Json& status) {
  ResourceStatus parsed = {
      .observed_generation = GetIntAt(status, {"observedGeneration"}),
      .conditions = {},
      .message = GetStringAt(status, {"message"}),
      .summary = GetStringAt(status, {"summary"}),
      .warnings = GetStringListAt(status, {"warnings"}),
      .token_secret = GetStringAt(status, {"secret"}),
      .variants = {},
      .rollout_state = GetStringAt(status, {"rollout", "state"})};
  for (const Json& condition : GetListAt(status, {"conditions"})) {
    parsed.conditions.push_back(
        {.type = GetStringAt(condition, {"type"}),
         .is_true = GetStringAt(condition, {"status"}) == "True",
         .reason = GetStringAt(condition, {"reason"}),
         .message = GetStringAt(condition, {"message"}),
         .last_transition_time =
             GetStringAt(condition, {"lastTransitionTime"})});
  }
  return parsed;
}

ResourceStatus ResourceStatus::Parse(const Json& status) {
  ResourceStatus parsed = ParseWithoutVariants(status);
  const Json::array_t& variants = GetListAt(status, {"variants"});
  parsed.variants.reserve(variants.size());
  for (const Json& variant : variants) {
    parsed.variants.push_back(
        {.label = GetStringAt(variant, {"label"}),
         .state = GetStringAt(variant, {"state"}),
         .reason = GetStringAt(variant, {"reason"}),
         .message = GetStringAt(variant, {"message"}),
         .deployment = GetStringAt(variant, {"deployment"}),
         .replicas = GetOptionalInt(variant, "replicas"),
         .ready_replicas = GetOptionalInt(variant, "readyReplicas")});
  }
  for (const Json& removal : GetListAt(status, {"removing"}))
    parsed.removal_reasons[GetStringAt(removal, {"label"})] =
        GetStringAt(removal, {"reason"});
  parsed.seaweedfs_nodes = GetStringListAt(status, {"nodes"});
  parsed.key_ring = ParseKeyRing(status);
  parsed.unlock_parts = ParseUnlockParts(status);
  parsed.kcd_attempt = ParseKcdAttempt(status);
  parsed.kcd_history = ParseKcdHistory(status);
  return parsed;
}

const StatusCondition* ResourceStatus::FindCondition(
    std::string_view type) const {
  const auto it = std::ranges::find(conditions, type, &StatusCondition::type);
  return it == conditions.end() ? nullptr : &*it;
}

const VariantStatus* ResourceStatus::FindVariant(std::string_view label) const {
  const auto it = std::ranges::find(variants, label, &VariantStatus::label);
  return it == variants.end() ? nullptr : &*it;
}

StatusCondition ResourceStatus::GetReadyCondition() const {
  const StatusCondition* ready = FindCondition("Ready");
  return ready == nullptr ? StatusCondition() : *ready;
}

}  // namespace mutant
