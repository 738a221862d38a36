#ifndef SERVER_CONTROLLER_CACHE_CUSTOM_RESOURCE_PROJECTION_H_
#define SERVER_CONTROLLER_CACHE_CUSTOM_RESOURCE_PROJECTION_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "kubernetes/api/object.h"
#include "manifest/json/json.h"
#include "server/service/ownership/variant_list_writers.h"
#include "server/service/sync_state/sync_state.h"

namespace mutant::controller {

// The fields of a custom resource that its informer caches. `body` and `status`
// are JSON text, which takes a tenth of the memory of parsed JSON and is faster
// to compare.
struct CustomResourceProjection {
  std::string body;
  std::string status;
  service::PushedRevision revision_annotation;
  // The field manager that last wrote the body, excluding mutantd.
  std::string field_manager;
  // Not OK if the body exceeds a limit and therefore cannot be stored.
  absl::Status validation_error;
  service::VariantListWriters variant_writers = {};
  // When a field manager other than mutantd last changed the resource.
  std::string external_write_time = {};
};

using CustomResource = ProjectedObject<CustomResourceProjection>;
using CustomResourcePointer = std::shared_ptr<const CustomResource>;

CustomResource ParseCustomResource(const planner::Kind& kind, const Json& json);

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_CACHE_CUSTOM_RESOURCE_PROJECTION_H_
