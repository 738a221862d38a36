// Kubernetes name validation. Each check returns INVALID_ARGUMENT, attributed
// to `field`, if `text` is invalid.

#ifndef MANIFEST_NAMES_H_
#define MANIFEST_NAMES_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace mutant {

// A namespace or a variant's label: RFC 1123, at most 63 characters.
absl::Status CheckDnsLabel(std::string_view field, std::string_view text);
// A Service name: a DNS label that starts with a letter (RFC 1035).
absl::Status CheckServiceName(std::string_view field, std::string_view text);

// An object name: dot-separated DNS labels, at most 253 characters in total.
absl::Status CheckDnsSubdomain(std::string_view field, std::string_view text);

// The key of a label or an annotation.
absl::Status CheckQualifiedName(std::string_view field, std::string_view text);

absl::Status CheckLabelValue(std::string_view field, std::string_view text);

// An environment variable name: printable ASCII characters other than '='.
absl::Status CheckEnvName(std::string_view field, std::string_view text);

// Returns the object name `name` if it fits in a label value (63 characters).
// Otherwise returns a prefix of it, '_' and a digest of the full name.
std::string ConvertNameToLabelValue(std::string_view name);

// Like ConvertNameToLabelValue, but the result is a valid object name. Use it
// as the prefix of a derived name.
std::string ShortenName(std::string_view name);

}  // namespace mutant

#endif  // MANIFEST_NAMES_H_
