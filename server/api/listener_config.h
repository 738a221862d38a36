// Listen address and TLS configuration of the gRPC and HTTP servers.

#ifndef SERVER_API_LISTENER_CONFIG_H_
#define SERVER_API_LISTENER_CONFIG_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/net/tls.h"

namespace mutant::api {

struct ListenAddress {
  // Either `host` and `port`, or `socket_path` for a Unix socket, is set. An
  // IPv6 `host` includes its brackets.
  std::string host;
  int port = 0;
  std::string socket_path;

  // Parses HOST:PORT or unix:PATH. Port 0 requests an ephemeral port.
  // INVALID_ARGUMENT errors name `flag`.
  static absl::StatusOr<ListenAddress> Parse(std::string_view flag,
                                             const std::string& text);
  std::string ToString() const;
  // True for a Unix socket or a loopback host.
  bool IsLocal() const;
};

struct ListenerConfig {
  ListenAddress address;
  // TLS is disabled if no certificate is set. If a CA is set, clients must
  // present a certificate signed by it in addition to a token.
  TlsFiles tls;
  // Accept tokens without TLS on any address; a service mesh provides TLS.
  bool plaintext = false;

  bool uses_tls() const {
    return !tls.certificate.empty() && address.socket_path.empty();
  }
  bool IsSafeForBearerTokens() const {
    return uses_tls() || plaintext || address.IsLocal();
  }
};

}  // namespace mutant::api

#endif  // SERVER_API_LISTENER_CONFIG_H_
