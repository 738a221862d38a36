#ifndef SERVER_AUTH_TOKEN_POLICY_H_
#define SERVER_AUTH_TOKEN_POLICY_H_

#include "absl/status/status.h"
#include "manifest/json/json.h"

namespace mutant::auth {

// Checks that a Mutation's resource token may change the body from `before` to
// `after`, according to spec.tokenPolicy in `before`.
// PERMISSION_DENIED names the field and the rule.
absl::Status CheckTokenPolicy(const Json& before, const Json& after);

}  // namespace mutant::auth

#endif  // SERVER_AUTH_TOKEN_POLICY_H_
