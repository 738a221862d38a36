// The typed form of the status that all kinds share.

#ifndef MANIFEST_RESOURCE_STATUS_H_
#define MANIFEST_RESOURCE_STATUS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "manifest/json/json.h"

namespace mutant {

// A kstatus condition.
struct StatusCondition {
  std::string type;
  bool is_true = false;
  std::string reason = {};
  std::string message = {};
  // Empty in a condition that is derived on read and not stored.
  std::string last_transition_time = {};

  Json ToJson() const;
};

// An entry of status.variants.
struct VariantStatus {
  std::string label;
  // Ready, Progressing, Invalid or Conflict.
  std::string state;
  // Empty if `state` is Ready.
  std::string reason = {};
  std::string message = {};
  // The next three are unset while the variant has no Deployment.
  std::string deployment = {};
  std::optional<int64_t> replicas = {};
  std::optional<int64_t> ready_replicas = {};

  Json ToJson() const;
};

// An entry of a key ring's status.peers.
struct KeyPeerStatus {
  std::string name;
  std::string signing_key_id;
  // Empty until the peer holds the next key.
  std::string next_key_id;
  // Whether the rotation is waiting for this peer.
  bool is_blocking = false;
};

// The rotation state of a key ring (ControllerState).
struct KeyRingStatus {
  std::string phase;
  std::string signing_key_id;
  std::vector<std::string> accepted_key_ids;
  std::vector<std::string> retiring_key_ids;
  std::optional<absl::Time> due_time;
  // Sorted by name.
  std::vector<KeyPeerStatus> peers;
};

// The rotation state of one credential of an UnlockNode.
struct UnlockPartStatus {
  // unlock, unlocker or rotator.
  std::string name;
  // The next three are strings or decimal version numbers, or empty if unset.
  std::string current;
  std::string target;
  std::string retiring;
  std::optional<absl::Time> due_time;
};

// The rollout that a KCD is running.
struct KcdAttemptStatus {
  std::string version;
  std::string start_time;
  std::vector<std::string> completed_steps;
  std::string current_step;
  std::string failure;
};

// An entry of a KCD's status.history.
struct KcdHistoryEntry {
  std::string version;
  std::string state;
  std::string time;
  std::vector<std::string> steps;
  std::string message;
};

// The fields of a resource's status that code outside its kind reads.
struct ResourceStatus {
  int64_t observed_generation = 0;
  std::vector<StatusCondition> conditions;
  std::string message;
  // Empty if the spec is invalid as a whole.
  std::string summary;
  std::vector<std::string> warnings;
  // The name of the Secret with the resource token, once it exists.
  std::string token_secret;
  std::vector<VariantStatus> variants;
  // Progressing, Complete, Degraded, Halted or RolledBack. Empty without
  // `spec.rollout`.
  std::string rollout_state;

  // The variants whose children have yet to be deleted: the reason, by label.
  StringMap removal_reasons = {};

  // Kind-specific fields, which are meaningful only for the kind named.
  std::vector<std::string> seaweedfs_nodes = {};
  KeyRingStatus key_ring = {};
  std::vector<UnlockPartStatus> unlock_parts = {};
  std::optional<KcdAttemptStatus> kcd_attempt = {};
  std::vector<KcdHistoryEntry> kcd_history = {};

  // Never fails: a field that is absent or has another type keeps its default.
  static ResourceStatus Parse(const Json& status);
  // Parse without `variants` and the kind-specific fields, whose cost grows
  // with the size of the status.
  static ResourceStatus ParseWithoutVariants(const Json& status);

  // These return the first match, or null.
  const StatusCondition* FindCondition(std::string_view type) const;
  const VariantStatus* FindVariant(std::string_view label) const;

  // Returns an empty condition if there is none.
  StatusCondition GetReadyCondition() const;
};

}  // namespace mutant

#endif  // MANIFEST_RESOURCE_STATUS_H_
