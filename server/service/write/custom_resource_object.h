// Helpers for writing a resource body to its custom resource.

#ifndef SERVER_SERVICE_WRITE_CUSTOM_RESOURCE_OBJECT_H_
#define SERVER_SERVICE_WRITE_CUSTOM_RESOURCE_OBJECT_H_

#include "absl/status/status.h"
#include "kubernetes/client/client.h"
#include "manifest/json/json.h"
#include "server/service/service_context.h"

namespace mutant::service {

// Returns the object to POST if `live` is null, or else to PUT over `live`.
Json BuildCustomResource(const Key& key, Json body, const Object* live);

// A CRD can prune spec fields even under strict field validation. For a kind
// with such a CRD, sends `write_request` as a dry run and returns
// INVALID_ARGUMENT if the reply lacks a top-level spec field of the request.
absl::Status CheckNoFieldsPruned(kube::Client& client,
                                 const planner::Kind& kind,
                                 const kube::ApiRequest& write_request);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_WRITE_CUSTOM_RESOURCE_OBJECT_H_
