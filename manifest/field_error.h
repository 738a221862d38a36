// Errors that identify a field. The field path is stored as a status payload,
// so a caller that has the source file can map it to a line number.

#ifndef MANIFEST_FIELD_ERROR_H_
#define MANIFEST_FIELD_ERROR_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace mutant {

// Returns an error with the text "<field>: <message>". `field` is a path such
// as spec.variants[2].env.PORT.
absl::Status FieldError(
    std::string_view field, std::string_view message,
    absl::StatusCode code = absl::StatusCode::kInvalidArgument);

// Returns the field path attached to `status`, or "".
std::string FieldOf(const absl::Status& status);
void SetField(absl::Status& status, std::string_view field);

// The zero-based index of the request document that caused `status`.
std::optional<int> DocumentOf(const absl::Status& status);
absl::Status InDocument(absl::Status status, int index);

// Whether the write was committed even though it returned the error `status`,
// for example because the subsequent wait timed out.
bool WasStored(const absl::Status& status);
absl::Status AfterStoring(absl::Status status);

// Prefixes the message with "<context>: ". Preserves the code and payloads.
absl::Status WithContext(std::string_view context, const absl::Status& status);

// Prefixes the field path with `parent`: "env" becomes "variant.env". Preserves
// the code, but no other payload. Returns an OK status unchanged.
absl::Status UnderField(std::string_view parent, const absl::Status& status);

// Return "parent.key" and "parent[index]". `key` is truncated to 320 bytes.
std::string FieldPath(std::string_view parent, std::string_view key);
std::string FieldPath(std::string_view parent, size_t index);

}  // namespace mutant

#endif  // MANIFEST_FIELD_ERROR_H_
