#include "server/planner/resource_body.h"

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "manifest/field.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/limits.h"
#include "manifest/names.h"
#include "server/planner/metadata_keys.h"

namespace mutant::planner {
namespace {

// The API server's limit is 256 KiB; the rest is reserved for the annotations
// that mutantd adds.
constexpr size_t kMaxAnnotationBytes = size_t{250} << 10;

// Returns the size of `json_text` after Go's encoder has escaped it.
size_t ComputeStoredSize(std::string_view json_text) {
  size_t size =
      json_text.size() + 5 * std::ranges::count_if(json_text, [](char c) {
                           return c == '<' || c == '>' || c == '&';
                         });
  for (const std::string_view separator : {"\u2028", "\u2029"}) {
    for (size_t index = json_text.find(separator);
         index != std::string_view::npos;
         index = json_text.find(separator, index + 1))
      size += 3;
  }
  return size;
}

absl::Status CheckMetadata(const Field& metadata) {
  ASSIGN_OR_RETURN(const StringMap labels, metadata["labels"].GetStringMap());
  for (const auto& [key, value] : labels) {
    const std::string field = FieldPath("metadata.labels", key);
    RETURN_IF_ERROR(CheckQualifiedName(field, key));
    RETURN_IF_ERROR(CheckLabelValue(field, value));
  }
  ASSIGN_OR_RETURN(const StringMap annotations,
                   metadata["annotations"].GetStringMap());
  size_t total_bytes = 0;
  for (const auto& [key, value] : annotations) {
    RETURN_IF_ERROR(CheckQualifiedName(FieldPath("metadata.annotations", key),
                                       absl::AsciiStrToLower(key)));
    total_bytes += key.size() + value.size();
  }
  if (total_bytes > kMaxAnnotationBytes)
    return metadata["annotations"].MakeError(absl::StrCat(
        "total size of keys and values must be at most 250 KiB, got ",
        total_bytes, " bytes"));
  return absl::OkStatus();
}

}  // namespace

Json ExtractBody(const Json& manifest) {
  Json annotations = GetValueAt(manifest, {"metadata", "annotations"});
  SetOrErase(annotations, kRevisionAnnotation, nullptr);
  SetOrErase(annotations, kWriteLogAnnotation, nullptr);
  SetOrErase(annotations, kRetryAnnotation, nullptr);
  SetOrErase(annotations, kLastAppliedAnnotation, nullptr);
  Json body = Json::object();
  SetOrErase(body, "annotations", std::move(annotations));
  SetOrErase(body, "labels", GetValueAt(manifest, {"metadata", "labels"}));
  SetOrErase(body, "spec", GetValueAt(manifest, {"spec"}));
  return body;
}

Json MakeManifest(const Kind& kind, std::string_view ns, std::string_view name,
                  Json body) {
  Json metadata = {{"name", name}, {"namespace", ns}};
  SetOrErase(metadata, "labels", std::move(body["labels"]));
  SetOrErase(metadata, "annotations", std::move(body["annotations"]));
  Json manifest = {{"apiVersion", kind.type().api_version},
                   {"kind", kind.type().kind}};
  manifest["metadata"] = std::move(metadata);
  manifest["spec"] =
      body["spec"].is_null() ? Json::object() : std::move(body["spec"]);
  return manifest;
}

absl::Status AdmitBody(const Kind& kind, std::string_view name, Json& body) {
  RETURN_IF_ERROR(CheckMetadata(Field(body, "metadata")));
  RETURN_IF_ERROR(kind.Validate(name, Field(body)["spec"]));
  kind.Normalize(body["spec"]);
  SetOrErase(body, "spec", std::move(body["spec"]));
  return absl::OkStatus();
}

absl::Status CheckStoredSize(std::string_view serialized_body,
                             std::string_view previous_body) {
  const size_t stored_size = ComputeStoredSize(serialized_body);
  if (stored_size <= kMaxResourceBytes ||
      stored_size <= ComputeStoredSize(previous_body))
    return absl::OkStatus();
  return WithContext("the API server stores each <, > and & as 6 bytes",
                     MakeTooLargeError(stored_size));
}

absl::Status CheckBodyLimits(const Json& body,
                             std::string_view serialized_body) {
  if (serialized_body.size() > kMaxResourceBytes)
    return MakeTooLargeError(serialized_body.size());
  return CheckJsonLimits(body);
}

}  // namespace mutant::planner
