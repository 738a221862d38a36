// The label and annotation keys that mutantd reads or writes.

#ifndef SERVER_PLANNER_METADATA_KEYS_H_
#define SERVER_PLANNER_METADATA_KEYS_H_

#include <string_view>

namespace mutant::planner {

inline constexpr std::string_view kMetadataKeyPrefix = "mutantops.neiam.org/";

// On each child and pod: the parent resource's name, and the variant's label.
inline constexpr std::string_view kOwnerLabel = "mutantops.neiam.org/owner";
inline constexpr std::string_view kVariantLabel = "mutation";
// On a Secret that holds a resource token.
inline constexpr std::string_view kTokenLabel = "mutantops.neiam.org/mutation";

// On a key ring's Secret, and on a KCD's verification Pod, respectively.
inline constexpr std::string_view kKeyRingLabel = "mutantops.neiam.org/ring";
inline constexpr std::string_view kVerifierLabel =
    "mutantops.neiam.org/verifies";

// On a ControllerRevision: what it records.
inline constexpr std::string_view kRecordTypeLabel =
    "mutantops.neiam.org/record";
inline constexpr std::string_view kVariantOwnershipRecordType = "variants";

// Written by users.
inline constexpr std::string_view kPausedAnnotation =
    "mutantops.neiam.org/paused";
inline constexpr std::string_view kAllowIsolatedAnnotation =
    "mutantops.neiam.org/allow-isolated";
inline constexpr std::string_view kReloadsKeysAnnotation =
    "mutantops.neiam.org/reloads-keys";
inline constexpr std::string_view kRuntimeVariantsAnnotation =
    "mutantops.neiam.org/runtime-variants";

// Written by mutantd: on a child, its AppliedState; on a custom resource, the
// last revision pushed from the store.
inline constexpr std::string_view kAppliedAnnotation =
    "mutantops.neiam.org/applied";
inline constexpr std::string_view kRevisionAnnotation =
    "mutantops.neiam.org/revision";

// On a token's Secret: the hash of the request id that last rotated it.
inline constexpr std::string_view kRotationAnnotation =
    "mutantops.neiam.org/rotation";

// On a custom resource, with --ha: the last writer and the most recent request
// ids.
inline constexpr std::string_view kWriteLogAnnotation =
    "mutantops.neiam.org/writes";
// On a custom resource, with --ha: changed to make the leader retry rejected
// writes.
inline constexpr std::string_view kRetryAnnotation =
    "mutantops.neiam.org/retry";

// On a Secret that holds keys or credentials: the state of its rotation.
inline constexpr std::string_view kStateAnnotation =
    "mutantops.neiam.org/state";
// On a variant's pods: a salted digest of the ConfigMaps and Secrets that they
// reference, and the key ids that they loaded from each key ring.
inline constexpr std::string_view kConfigAnnotation =
    "mutantops.neiam.org/config";
inline constexpr std::string_view kKeyRingsAnnotation =
    "mutantops.neiam.org/rings";

inline constexpr std::string_view kLastAppliedAnnotation =
    "kubectl.kubernetes.io/last-applied-configuration";

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_METADATA_KEYS_H_
