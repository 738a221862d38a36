#ifndef SERVER_API_HTTP_HTTP_SERVER_H_
#define SERVER_API_HTTP_HTTP_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/api/backend.h"
#include "server/api/listener_config.h"

namespace mutant::api {

// Serves /healthz, /readyz, /metrics and the REST routes until destroyed. The
// first three require neither a token nor a client certificate.
class HttpServer {
 public:
  // `backend` must outlive the server. UNAVAILABLE: cannot bind the address.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      const Backend& backend, const ListenerConfig& listener);
  virtual ~HttpServer() = default;

  // The bound address, with the assigned port if port 0 was requested.
  virtual const ListenAddress& address() const = 0;
};

}  // namespace mutant::api

#endif  // SERVER_API_HTTP_HTTP_SERVER_H_
