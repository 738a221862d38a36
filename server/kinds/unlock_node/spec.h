#ifndef SERVER_KINDS_UNLOCK_NODE_SPEC_H_
#define SERVER_KINDS_UNLOCK_NODE_SPEC_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "manifest/field.h"
#include "manifest/json/json.h"

namespace mutant::planner::unlock_node {

struct Spec {
  std::string address;
  // Empty for the root namespace.
  std::string vault_namespace;
  // AppRole names as written in the spec: NAME or MOUNT/NAME.
  std::string unlocker_role;
  std::string rotator_role;
  std::string key_path;
  absl::Duration key_rotation_period;
  absl::Duration credential_rotation_period;
};

// Checks only field types and ranges, as the published schema does. `name` is
// the resource's name, from which the default `keyPath` is derived.
absl::StatusOr<Spec> ParseSpec(std::string_view name, const Field& spec);

// Checks that the paths in `spec` are well-formed and that its address,
// namespace, roles and key path equal those pinned in `secret_data`, the
// rotator Secret's data. INVALID_ARGUMENT: a field is malformed or differs from
// its pinned value. FAILED_PRECONDITION: `secret_data` lacks a required key.
absl::Status ValidateAgainstRotatorSecret(const Spec& spec,
                                          std::string_view secret_name,
                                          const StringMap& secret_data);

// Returns the Vault API path of `role`, for example auth/approle/role/NAME.
std::string MakeRolePath(std::string_view role);

}  // namespace mutant::planner::unlock_node

#endif  // SERVER_KINDS_UNLOCK_NODE_SPEC_H_
