#ifndef SERVER_API_GRPC_GRPC_SERVER_H_
#define SERVER_API_GRPC_GRPC_SERVER_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "server/api/backend.h"
#include "server/api/listener_config.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace mutant::api {

// Serves all gRPC services, including reflection and health, until destroyed.
class GrpcServer {
 public:
  // `backend` must outlive the server. INVALID_ARGUMENT: `listener` would
  // expose bearer tokens. UNAVAILABLE: cannot bind the address.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(
      const Backend& backend, const ListenerConfig& listener);
  // Waits up to 5 seconds for calls in progress, then cancels them.
  ~GrpcServer();

  // The bound address, with the assigned port if port 0 was requested.
  const ListenAddress& address() const { return address_; }

 private:
  GrpcServer();

  ListenAddress address_;
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace mutant::api

#endif  // SERVER_API_GRPC_GRPC_SERVER_H_
