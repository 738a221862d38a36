#include "server/controller/cache/custom_resource_projection.h"

#include <string>
#include <string_view>
#include <utility>

#include "kubernetes/client/client.h"
#include "manifest/json/json.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/resource_body.h"

namespace mutant::controller {

CustomResource ParseCustomResource(const planner::Kind& kind,
                                   const Json& json) {
  Object object = ParseObjectMetadata(json);

  const Json body = planner::ExtractBody(json);
  CustomResourceProjection projection = {
      .body = PrintJson(body),
      .status = PrintJson(GetValueAt(json, {"status"})),
      .revision_annotation = service::PushedRevision::Parse(
          GetValueOrEmpty(object.annotations, planner::kRevisionAnnotation)),
      .field_manager = "the cluster",
      .validation_error = {}};
  projection.validation_error = planner::CheckBodyLimits(body, projection.body);
  std::string_view latest_update_time;
  for (const Json& managed_fields_entry :
       GetListAt(json, {"metadata", "managedFields"})) {
    const std::string& field_manager =
        GetStringAt(managed_fields_entry, {"manager"});
    if (field_manager == kube::kFieldManager ||
        managed_fields_entry.contains("subresource") ||
        GetStringAt(managed_fields_entry, {"time"}) < latest_update_time)
      continue;
    latest_update_time = GetStringAt(managed_fields_entry, {"time"});
    projection.field_manager = field_manager;
  }
  projection.external_write_time = latest_update_time;
  projection.variant_writers =
      service::VariantListWriters::FromCustomResource(kind, json);
  return {std::move(object), std::move(projection)};
}

}  // namespace mutant::controller
