// Writes of whole resources. Each is atomic; see ReplicatedWriteBackend for
// --ha.

#ifndef SERVER_SERVICE_RESOURCES_APPLY_H_
#define SERVER_SERVICE_RESOURCES_APPLY_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "manifest/json/json.h"
#include "server/kinds/kind_registry.h"
#include "server/service/resource_transaction.h"
#include "server/service/service_context.h"

namespace mutant::service {

// One manifest of an apply request, which may contain thousands.
struct ApplyItem {
  explicit ApplyItem(const planner::AdmittedManifest& manifest)
      : key{manifest.kind->name(), manifest.ns, manifest.name},
        body(PrintJson(manifest.body)),
        creation_error(manifest.creation_error) {}

  planner::AdmittedManifest ToManifest() const {
    return {&GetKind(key), key.ns, key.name, ParseJsonOrNull(body),
            creation_error};
  }

  Key key;
  // Serialized JSON, which uses a tenth of the memory of a parsed Json.
  std::string body;
  absl::Status creation_error;
  std::string etag;
};

// Creates or updates each of `items`. Unless `prune` is set, stored variants,
// labels and annotations that a manifest omits are retained and listed in
// ResourceChange::retained. An error carries the index of the failed document.
absl::StatusOr<std::vector<ResourceChange>> ApplyManifests(
    const ServiceContext& context, const WriteOptions& options,
    const std::vector<ApplyItem>& items, bool prune);

// CreateResource and UpdateResource set ResourceChange::detail to the manifest
// of the resulting ResourceView.

// ALREADY_EXISTS: a resource with the same key exists.
absl::StatusOr<ResourceChange> CreateResource(
    const ServiceContext& context, const WriteOptions& options,
    const planner::AdmittedManifest& manifest);

// Copies the fields in `mask` from `body`, as UpdateMutationRequest specifies.
absl::StatusOr<ResourceChange> UpdateResource(
    const ServiceContext& context, const WriteOptions& options, const Key& key,
    std::string_view etag, const Json& body,
    const std::vector<std::vector<std::string>>& mask);

// With `orphan`, the children remain in the cluster.
absl::StatusOr<ResourceChange> DeleteResource(const ServiceContext& context,
                                              const WriteOptions& options,
                                              const Key& key,
                                              std::string_view etag,
                                              bool orphan);

// Appends to the body `desired` the variants that only the body `stored` has,
// and their names to `retained`.
void RetainOmittedVariants(const planner::Kind& kind, const Json& stored,
                           Json& desired, std::vector<std::string>& retained);

// Returns the body that results from applying `manifest` to `stored`, which is
// null for a new resource. Appends the retained entries to `retained`.
absl::StatusOr<Json> ComputeAppliedBody(
    const planner::AdmittedManifest& manifest, const Json& stored, bool prune,
    std::vector<std::string>& retained);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_RESOURCES_APPLY_H_
