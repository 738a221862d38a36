#ifndef SERVER_CLIENTS_VAULT_VAULT_SESSION_H_
#define SERVER_CLIENTS_VAULT_VAULT_SESSION_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/http/transport.h"
#include "manifest/json/json.h"

namespace mutant::vault {

// An AppRole session with Vault or OpenBao. The destructor revokes its token.
//
// TLS is required except on loopback. Error messages contain no credentials.
// INVALID_ARGUMENT: HTTP 400, which Vault also returns for a wrong secret ID.
// PERMISSION_DENIED: HTTP 403.
// NOT_FOUND: HTTP 404.
// FAILED_PRECONDITION: the address is not HTTPS, or Vault sent a redirect.
// UNAVAILABLE: any other failure, such as a sealed or unreachable server.
class VaultSession {
 public:
  struct Endpoint {
    std::string address;
    // PEM. If empty, the system's trust store is used.
    std::string ca_certificate;
    // Sent as X-Vault-Namespace, unless it is empty.
    std::string vault_namespace = {};
  };

  // `role_path` has the form auth/MOUNT/role/NAME.
  static absl::StatusOr<std::unique_ptr<VaultSession>> LogIn(
      http::Transport& transport, const Endpoint& endpoint,
      const std::string& role_path, const std::string& role_id,
      const std::string& secret_id);
  ~VaultSession();

  // Returns the `data` field of the response. `path` is relative to /v1/ and is
  // not escaped, so it must be URL-safe.
  absl::StatusOr<Json> SendRequest(const std::string& method,
                                   const std::string& path,
                                   const Json& body = {});

 private:
  VaultSession(http::Transport& transport, const Endpoint& endpoint,
               std::string secret_id);

  absl::StatusOr<Json> SendRawRequest(std::string method,
                                      const std::string& path,
                                      const Json& body);

  http::Transport& transport_;
  const std::string address_;
  const std::string vault_namespace_;
  const std::shared_ptr<const http::TransportConfig> connection_options_;
  const std::string secret_id_;
  std::string token_;
};

}  // namespace mutant::vault

#endif  // SERVER_CLIENTS_VAULT_VAULT_SESSION_H_
