#include "server/auth/admin_token.h"

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "server/planner/kind.h"

namespace mutant::auth {

absl::StatusOr<std::string> LoadAdminToken(const std::string& data_directory) {
  std::string token(
      absl::StripAsciiWhitespace(GetEnvironmentVariable("MUTANT_API_TOKEN")));
  if (!token.empty()) return token;

  const std::string path = data_directory + "/admin.token";
  absl::StatusOr<std::string> stored_token = ReadTrimmedFile(path);
  if (stored_token.ok() ? !stored_token->empty()
                        : !absl::IsNotFound(stored_token.status()))
    return stored_token;
  token = planner::GenerateToken();
  RETURN_IF_ERROR(WritePrivateFile(path, token + "\n"));
  LogInfo("generated the admin token", {{"file", path}});
  return token;
}

}  // namespace mutant::auth
