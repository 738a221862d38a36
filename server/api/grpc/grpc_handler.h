// Functions shared by all gRPC handlers.

#ifndef SERVER_API_GRPC_GRPC_HANDLER_H_
#define SERVER_API_GRPC_GRPC_HANDLER_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/status.h"
#include "mutant/v1/types.pb.h"
#include "server/api/authenticated_call.h"

namespace mutant::api {

// Runs `handler` through AuthenticatedCall::Serve and converts the result to a
// grpc::Status with error details. `method` defaults to the name of the calling
// function, which must therefore be the RPC method.
grpc::Status ServeGrpcCall(const Backend& backend, grpc::ServerContext* context,
                           AuthenticatedCall::Handler handler,
                           std::string_view method = __builtin_FUNCTION());

// Returns the "authorization" metadata value, or "" if it is absent.
std::string_view GetAuthorizationHeader(const grpc::ServerContext& context);

// Hashes the type and content of `request`, to detect reuse of a request_id for
// a different request.
std::string ComputeRequestDigest(const google::protobuf::Message& request);

template <typename Request>
service::WriteOptions MakeWriteOptions(const AuthenticatedCall& call,
                                       const Request& request) {
  return {call.caller().MakeAuthor(), request.request_id(),
          request.request_id().empty() ? "" : ComputeRequestDigest(request),
          request.validate_only(), call.call_context()};
}

// Waits for the state that `request.wait()` specifies and returns the current
// resource. Returns nullopt if no wait is requested or `validate_only` is set.
template <typename Request>
absl::StatusOr<std::optional<storage::Resource>> WaitIfRequested(
    const AuthenticatedCall& call, const Request& request,
    service::ResourceChange& change, std::string_view label = "") {
  if (request.validate_only() ||
      (request.wait() != v1::WAIT_APPLIED && request.wait() != v1::WAIT_READY))
    return std::nullopt;
  return call.WaitForCondition(request.wait() == v1::WAIT_READY
                                   ? service::WaitCondition::kReady
                                   : service::WaitCondition::kApplied,
                               change, label);
}

void ToProto(const service::Progress& progress, v1::Progress& message);

}  // namespace mutant::api

#endif  // SERVER_API_GRPC_GRPC_HANDLER_H_
