#ifndef SERVER_API_GRPC_DIFF_CONVERSION_H_
#define SERVER_API_GRPC_DIFF_CONVERSION_H_

#include "absl/status/status.h"
#include "base/status_macros.h"
#include "mutant/v1/resource_service.pb.h"
#include "server/api/authenticated_call.h"
#include "server/service/diff/diff.h"

namespace mutant::api {

template <typename Message>
void SetKeyFields(const service::Key& key, Message& message) {
  message.set_kind(key.kind);
  message.set_namespace_(key.ns);
  message.set_name(key.name);
}

void ToProto(const service::ResourceDiff& diff, v1::ResourceDiff& message);

// Sets `response.diff` if `request` has validate_only.
template <typename Request, typename Response>
absl::Status FillDryRunDiff(const AuthenticatedCall& call,
                            const Request& request,
                            const service::ResourceChange& change,
                            Response& response) {
  if (!request.validate_only()) return absl::OkStatus();
  // A resource token may not make mutantd list the objects of its namespace.
  ASSIGN_OR_RETURN(
      const service::ResourceDiff diff,
      service::DiffDryRun(call.service_context(), change,
                          /*use_cluster=*/!call.caller().has_resource_token()));
  ToProto(diff, *response.mutable_diff());
  return absl::OkStatus();
}

}  // namespace mutant::api

#endif  // SERVER_API_GRPC_DIFF_CONVERSION_H_
