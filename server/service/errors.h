// Errors of the service layer, other than field validation errors.

#ifndef SERVER_SERVICE_ERRORS_H_
#define SERVER_SERVICE_ERRORS_H_

#include <string_view>

#include "absl/status/status.h"
#include "storage/records.h"

namespace mutant::service {

absl::Status MakeResourceNotFoundError(const storage::Key& key);
absl::Status MakeVariantNotFoundError(const storage::Key& key,
                                      std::string_view label);
absl::Status MakeResourceExistsError(const storage::Key& key);
absl::Status MakeStaleEtagError(const storage::Key& key);
absl::Status MakeReusedRequestIdError();
absl::Status MakeOutOfScopeError(const storage::Key& key,
                                 std::string_view flag);
// `variants_only`: the rejected write changed only variants.
absl::Status MakeManagedByGitError(const storage::Key& key,
                                   std::string_view marker, bool variants_only);
absl::Status MakeResourcePausedError(const storage::Key& key);
// For an invalid page token or resume token in the request field `field`.
absl::Status MakeInvalidCursorTokenError(std::string_view field);
absl::Status MakeShuttingDownError();
// Converts an API server error for mutantd's client. 401, 403 and 404 concern
// mutantd's configuration, not the client, and become FAILED_PRECONDITION.
absl::Status WrapClusterError(std::string_view message_prefix,
                              const absl::Status& status);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_ERRORS_H_
