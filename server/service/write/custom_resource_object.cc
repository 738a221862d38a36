#include "server/service/write/custom_resource_object.h"

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "manifest/json/json.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/resource_body.h"

namespace mutant::service {

Json BuildCustomResource(const Key& key, Json body, const Object* live) {
  Json object =
      planner::MakeManifest(GetKind(key), key.ns, key.name, std::move(body));
  if (live == nullptr) return object;
  Json& metadata = object["metadata"];
  metadata.update(MakePreconditionMetadata(*live));
  // kubectl needs the last-applied annotation to detect removed fields.
  for (const std::string_view annotation :
       {planner::kLastAppliedAnnotation, planner::kRevisionAnnotation,
        planner::kWriteLogAnnotation, planner::kRetryAnnotation}) {
    if (const std::string_view value =
            GetValueOrEmpty(live->annotations, annotation);
        !value.empty())
      metadata["annotations"][annotation] = value;
  }
  return object;
}

absl::Status CheckNoFieldsPruned(kube::Client& client,
                                 const planner::Kind& kind,
                                 const kube::ApiRequest& write_request) {
  if (!kind.traits().crd_may_prune_spec) return absl::OkStatus();
  const Json request_body = ParseJsonOrNull(write_request.body);
  if (GetValueAt(request_body, {"spec"}).empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const kube::ApiResponse reply,
                   client.Send(kube::MakeDryRunRequest(write_request)));
  for (const auto& field : GetValueAt(request_body, {"spec"}).items()) {
    if (!GetValueAt(reply.body, {"spec"}).contains(field.key()))
      return absl::InvalidArgumentError(absl::StrCat(
          "the CRD would prune the unknown field \"spec.", field.key(), "\""));
  }
  return absl::OkStatus();
}

}  // namespace mutant::service
