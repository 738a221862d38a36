// Side effects that a plan can request in addition to its children.

#ifndef SERVER_PLANNER_EFFECTS_H_
#define SERVER_PLANNER_EFFECTS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/planner/projection/informer_spec.h"

namespace mutant::planner {

// A write to an object that the parent resource does not control, and that is
// not deleted with it.
struct ObjectPatch {
  // Verb phrase used in errors as "cannot <description>". Also the backoff key.
  std::string description;
  const InformerSpec* informer_spec;
  // The observed object, whose UID and resourceVersion are the precondition of
  // the write. Null to create the object.
  ObjectPointer target;
  // Returns a strategic merge patch or, if `target` is null, the object to
  // create, including its name.
  std::function<Json()> make_body;
};

// An update to the spec of a stored resource in the parent's namespace. It
// creates an ordinary revision.
struct SpecUpdate {
  std::string kind;
  std::string name;
  // Verb phrase recorded in the revision history, and used in errors as
  // "cannot <description>".
  std::string description;
  // Receives the latest spec, which may be newer than the planner's input.
  std::function<void(Json& spec)> mutate_spec;
};

// Resolves an image tag in a container registry. Result: {digest, version}.
struct TagQuery {
  std::string repository;
  std::string tag;
  std::string version_syntax;
  // The Docker config JSON of each image pull secret.
  std::vector<std::string> docker_configs;
  // Avoids the search for the version while the tag's digest is unchanged.
  Json previous_result;
};

// One Vault operation that is safe to retry, authenticated as `rotator`.
//
// Vault locks a role after five refused logins, so a refusal is a result and is
// not retried: {refusedRole: the role's path, cause}.
struct VaultTask {
  struct AppRoleCredentials {
    // For example, auth/approle/role/unlocker.
    std::string role_path;
    std::string role_id;
    std::string secret_id;
  };
  enum Operation {
    // Looks up the secret id of `rotator`. Result: {accessor}.
    kLookUpAccessor,
    // Creates a secret id for `target`, with `tag` and `version` as metadata.
    // Result: {roleId, secretId, accessor}.
    kIssueSecretId,
    // Logs in as `target`. Result: {}.
    kVerifyLogin,
    // Destroys `pending_revocation`, and each secret id of `target` that has
    // `tag` and a version of at most `version`, except those in `retained`.
    kRevokeSecretIds,
    // Rotates the key if its latest version is below `version`, then verifies
    // that `target` can encrypt and decrypt with the latest version. Result:
    // {latest, oldest}.
    kRotateKey,
    // Raises the key's min_decryption_version to `version`. Result: {oldest}.
    kRetireKeyVersions,
  };

  Operation operation;
  std::string address;
  // PEM. Empty to use the system trust store.
  std::string ca_certificate;
  std::string vault_namespace;
  std::string key_path;
  AppRoleCredentials rotator;
  AppRoleCredentials target = {};
  std::string tag = {};
  // A secret id's sequence number or a key version, depending on `operation`.
  int64_t version = 0;
  // `retained` and `pending_revocation` hold secret id accessors.
  std::vector<std::string> retained = {};
  std::string pending_revocation = {};
};

// Work outside the cluster. It runs asynchronously to reconciles, is retried
// until it succeeds, and exists as long as a plan requests it.
struct AsyncTask {
  // Resources that request the same id share one task.
  std::string id;
  std::variant<TagQuery, VaultTask> request;
  // The delay before the task is repeated. By default it succeeds only once.
  absl::Duration interval = absl::InfiniteDuration();
};

struct TaskResult {
  // The result of the latest successful attempt, or null.
  Json value = {};
  // The status of the latest attempt.
  absl::Status last_status = {};
  // Until the first success, the time at which the task was submitted.
  absl::Time last_success_time = {};
};

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_EFFECTS_H_
