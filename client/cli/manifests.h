#ifndef CLIENT_CLI_MANIFESTS_H_
#define CLIENT_CLI_MANIFESTS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "google/protobuf/struct.pb.h"
#include "manifest/yaml/reader.h"

namespace mutant::cli {

// Reads `paths` and appends each document to `manifests`. Returns the
// documents, for AddSourceLocation. INVALID_ARGUMENT: a document's namespace
// conflicts with a non-empty `ns`, or the total size exceeds kMaxRequestBytes.
absl::StatusOr<std::vector<Document>> ReadManifests(
    const std::vector<std::string>& paths, const std::string& ns,
    google::protobuf::RepeatedPtrField<google::protobuf::Struct>& manifests);

// If `status` has a document index, prefixes its message with the file and line
// in that document. Otherwise returns `status` unchanged.
absl::Status AddSourceLocation(const std::vector<Document>& documents,
                               const absl::Status& status);

// Returns text such as "; kept variant eu (use --prune to remove)", or "" if
// `retained` is empty.
std::string FormatRetainedSuffix(
    const google::protobuf::RepeatedPtrField<std::string>& retained);

// Joins the first 10 names with commas, followed by " and N more" if needed.
std::string FormatNameList(
    const google::protobuf::RepeatedPtrField<std::string>& names);

}  // namespace mutant::cli

#endif  // CLIENT_CLI_MANIFESTS_H_
