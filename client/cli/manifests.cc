#include "client/cli/manifests.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/json/proto_conversion.h"
#include "manifest/limits.h"
#include "manifest/yaml/reader.h"

namespace mutant::cli {

absl::StatusOr<std::vector<Document>> ReadManifests(
    const std::vector<std::string>& paths, const std::string& ns,
    google::protobuf::RepeatedPtrField<google::protobuf::Struct>& manifests) {
  ASSIGN_OR_RETURN(std::vector<Document> documents,
                   ReadDocumentsFromPaths(paths));
  size_t request_bytes = 1024;
  for (const Document& document : documents) {
    const std::string& manifest_namespace =
        GetStringAt(document.value, {"metadata", "namespace"});
    if (!ns.empty() && !manifest_namespace.empty() &&
        manifest_namespace != ns) {
      return document.PrependSourceLocation(
          FieldError("metadata.namespace",
                     absl::StrCat("is ", QuoteString(manifest_namespace),
                                  ", but --namespace is ", QuoteString(ns))));
    }
    google::protobuf::Struct& manifest = *manifests.Add();
    ConvertJsonToMessage(document.value, manifest);
    request_bytes += manifest.ByteSizeLong() + 8;
    if (request_bytes > kMaxRequestBytes)
      return absl::InvalidArgumentError(
          "the manifests exceed the request size limit of 16 MiB; apply them "
          "in smaller batches");
  }
  return documents;
}

absl::Status AddSourceLocation(const std::vector<Document>& documents,
                               const absl::Status& status) {
  const std::optional<int> index = DocumentOf(status);
  return index.has_value() ? documents.at(*index).PrependSourceLocation(status)
                           : status;
}

std::string FormatRetainedSuffix(
    const google::protobuf::RepeatedPtrField<std::string>& retained) {
  return retained.empty() ? ""
                          : absl::StrCat("; kept ", FormatNameList(retained),
                                         " (use --prune to remove)");
}

std::string FormatNameList(
    const google::protobuf::RepeatedPtrField<std::string>& names) {
  const int listed_count = std::min(names.size(), 10);
  return absl::StrCat(
      absl::StrJoin(names.begin(), names.begin() + listed_count, ", "),
      names.size() > listed_count
          ? absl::StrCat(" and ", names.size() - listed_count, " more")
          : "");
}

}  // namespace mutant::cli
