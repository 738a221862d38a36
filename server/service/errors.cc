#include "server/service/errors.h"

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "server/planner/metadata_keys.h"

namespace mutant::service {

absl::Status MakeResourceNotFoundError(const storage::Key& key) {
  return absl::NotFoundError(absl::StrCat(key, " does not exist"));
}

absl::Status MakeVariantNotFoundError(const storage::Key& key,
                                      std::string_view label) {
  return absl::NotFoundError(
      absl::StrCat(key, " has no variant ", QuoteString(label)));
}

absl::Status MakeResourceExistsError(const storage::Key& key) {
  return absl::AlreadyExistsError(
      absl::StrCat(key, " already exists; update it, or choose another name"));
}

absl::Status MakeStaleEtagError(const storage::Key& key) {
  return FieldError(
      "etag",
      absl::StrCat(key,
                   " has changed since it was read; read it again and retry"),
      absl::StatusCode::kAborted);
}

absl::Status MakeReusedRequestIdError() {
  return FieldError(
      "request_id",
      "was already used for a different request; use a unique ID per request");
}

absl::Status MakeOutOfScopeError(const storage::Key& key,
                                 std::string_view flag) {
  return absl::FailedPreconditionError(
      absl::StrCat("this mutantd does not serve ", key, ": its ", flag,
                   " flag excludes the resource"));
}

absl::Status MakeManagedByGitError(const storage::Key& key,
                                   std::string_view marker,
                                   bool variants_only) {
  return absl::FailedPreconditionError(absl::StrCat(
      key, " is managed by git (marked by ", marker, "); change it in git",
      variants_only
          ? absl::StrCat("; to edit variants through the API, omit them from "
                         "git and add the annotation ",
                         planner::kRuntimeVariantsAnnotation, ": \"true\"")
          : ""));
}

absl::Status MakeResourcePausedError(const storage::Key& key) {
  return absl::FailedPreconditionError(
      absl::StrCat(key, " is paused; remove the annotation ",
                   planner::kPausedAnnotation, " first"));
}

absl::Status MakeInvalidCursorTokenError(std::string_view field) {
  return FieldError(
      field, absl::StrCat("malformed, or issued for another kind, namespace, "
                          "name or label_selector; retry without ",
                          field));
}

absl::Status MakeShuttingDownError() {
  return absl::UnavailableError("mutantd is shutting down");
}

absl::Status WrapClusterError(std::string_view message_prefix,
                              const absl::Status& status) {
  const bool is_configuration_error = absl::IsUnauthenticated(status) ||
                                      absl::IsPermissionDenied(status) ||
                                      absl::IsNotFound(status);
  return absl::Status(is_configuration_error
                          ? absl::StatusCode::kFailedPrecondition
                          : status.code(),
                      absl::StrCat(message_prefix, ": ", status.message()));
}

}  // namespace mutant::service
