
#include "server/api/grpc/standard_methods.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/json/proto_conversion.h"

namespace mutant::api {

absl::StatusOr<std::string> ResolveMaskField(
    const google::protobuf::Descriptor& message, std::string_view name) {
  const google::protobuf::FieldDescriptor* field =
      message.FindFieldByName(name);
  if (field == nullptr) field = message.FindFieldByCamelcaseName(name);
  if (field == nullptr)
    return FieldError(
        "update_mask",
        absl::StrCat(QuoteString(name), " is not an updatable field"));
  return std::string(field->json_name());
}

absl::StatusOr<std::vector<std::vector<std::string>>> ResolveMaskPaths(
    const google::protobuf::FieldMask& mask,
    const google::protobuf::Descriptor& spec) {
  std::vector<std::vector<std::string>> paths;
  for (const std::string_view path : mask.paths()) {
    if (path == "*")
      return std::vector<std::vector<std::string>>{
          {"labels"}, {"annotations"}, {"spec"}};
    if (path == "labels" || path == "annotations" || path == "spec") {
      paths.push_back({std::string(path)});
    } else {
      ASSIGN_OR_RETURN(
          std::string field,
          ResolveMaskField(spec, absl::StripPrefix(path, "spec.")));
      paths.push_back({"spec", std::move(field)});
    }
  }
  return paths;
}

absl::StatusOr<Json> MakeResourceBody(StringMap labels, StringMap annotations,
                                      const google::protobuf::Message& spec) {
  absl::StatusOr<Json> fields = ConvertMessageToJson(spec);
  RETURN_IF_ERROR(UnderField("spec", fields.status()));
  if (fields->contains("variants")) {
    for (Json& variant : (*fields)["variants"]) variant.emplace("instances", 1);
  }
  Json body =
      planner::ExtractBody({{"metadata",
                             {{"labels", std::move(labels)},
                              {"annotations", std::move(annotations)}}}});
  SetOrErase(body, "spec", *std::move(fields));
  return body;
}

}  // namespace mutant::api
