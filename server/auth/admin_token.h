#ifndef SERVER_AUTH_ADMIN_TOKEN_H_
#define SERVER_AUTH_ADMIN_TOKEN_H_

#include <string>

#include "absl/status/statusor.h"

namespace mutant::auth {

// Returns $MUTANT_API_TOKEN if set, or else the content of admin.token in
// `data_directory`. Generates that file, with mode 0600, if missing or empty.
absl::StatusOr<std::string> LoadAdminToken(const std::string& data_directory);

}  // namespace mutant::auth

#endif  // SERVER_AUTH_ADMIN_TOKEN_H_
