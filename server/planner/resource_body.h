// A body is the user-written part of a resource, which the store and the custom
// resource share: {"labels": ..., "annotations": ..., "spec": ...}. Empty maps
// are omitted, so equal bodies serialize to identical text.

#ifndef SERVER_PLANNER_RESOURCE_BODY_H_
#define SERVER_PLANNER_RESOURCE_BODY_H_

#include <string_view>

#include "absl/status/status.h"
#include "manifest/json/json.h"
#include "server/planner/kind.h"

namespace mutant::planner {

// Returns the body of a manifest or custom resource, without the revision,
// write log, retry and last-applied-configuration annotations.
Json ExtractBody(const Json& manifest);

// The inverse of ExtractBody. The metadata contains only the name, namespace,
// labels and annotations.
Json MakeManifest(const Kind& kind, std::string_view ns, std::string_view name,
                  Json body);

// Validates a body received through the API and normalizes it in place. Errors
// name the field by its path in the manifest.
absl::Status AdmitBody(const Kind& kind, std::string_view name, Json& body);

// Checks the size and nesting depth limits. `serialized_body` is `body` as JSON
// text.
absl::Status CheckBodyLimits(const Json& body,
                             std::string_view serialized_body);

// Checks the size limit against the size in etcd, whose own limit of 1.5 MiB
// leaves room for the status. A body above the limit may still shrink from
// `previous_body`.
absl::Status CheckStoredSize(std::string_view serialized_body,
                             std::string_view previous_body = "");

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_RESOURCE_BODY_H_
