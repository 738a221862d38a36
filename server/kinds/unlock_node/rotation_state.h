// The state that an UnlockNode persists in its two Secrets. A credential and
// its rotation state share a Secret, so they are updated atomically.

#ifndef SERVER_KINDS_UNLOCK_NODE_ROTATION_STATE_H_
#define SERVER_KINDS_UNLOCK_NODE_ROTATION_STATE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/planner/projection/informer_spec.h"

namespace mutant::planner::unlock_node {

inline constexpr std::string_view kRotatorSuffix = "-rotator";
inline constexpr std::string_view kUnlockerSuffix = "-unlocker";

// The secret IDs of one AppRole, each identified by its accessor.
struct CredentialState {
  std::string current;
  // Issued and persisted, but not yet verified by a login.
  std::string target;
  // Replaced by the latest rotation, and still valid.
  std::string previous;
  // Replaced by the rotation before that, and not yet destroyed.
  std::string pending_revocation;
  // Digest of the secret ID that `current` identifies. Detects a manual
  // replacement of the secret ID.
  std::string secret_id_digest;
  // Incremented by each rotation. Each issued secret ID is tagged with it.
  int64_t rotation_number = 0;
  // Whether the secret IDs made obsolete by this rotation have been destroyed.
  bool is_cleanup_done = true;
  absl::Time rotated_at = absl::UnixEpoch();
  // If Vault refused a login with the current credential: a digest of that
  // login, and Vault's message.
  std::string refused_login_digest = {};
  std::string refusal_cause = {};
  // How many new secret IDs in a row failed their verification, and when the
  // next may be issued.
  int64_t failed_verification_count = 0;
  absl::Time next_issue_time = absl::UnixEpoch();
};

// Versions of the transit key. 0 means unset.
struct KeyVersions {
  int64_t current = 0;
  int64_t target = 0;
  // Vault's min_decryption_version, and the value that a pending retire request
  // raises it to.
  int64_t min_decryption_version = 0;
  int64_t desired_min_decryption_version = 0;
  absl::Time rotated_at = absl::UnixEpoch();
  // Time of a rotation request that has not completed.
  std::optional<absl::Time> rotation_requested_at;
};

struct RotationState {
  // Whether mutantd has ever written this Secret.
  bool is_managed = false;
  StringMap data;
  CredentialState credential;
  // Set only in the rotator's Secret.
  KeyVersions versions;

  static RotationState FromSecret(const Json& secret);
  // Returns a patch that stores this state in the Secret's annotation and
  // merges `changed_data` into its data. An empty value removes the key.
  Json ToPatch(const StringMap& changed_data = {}) const;
};

// The projection is a RotationState, which is empty unless the Secret's name
// ends in kRotatorSuffix or kUnlockerSuffix.
ProjectedObject<RotationState> ProjectCredentialSecret(const Json& json);
inline constexpr auto kCredentialSecretInformer =
    MakeInformerSpec<ProjectCredentialSecret>(kSecrets, "", "type=Opaque");

}  // namespace mutant::planner::unlock_node

#endif  // SERVER_KINDS_UNLOCK_NODE_ROTATION_STATE_H_
