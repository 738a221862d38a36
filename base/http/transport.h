#ifndef BASE_HTTP_TRANSPORT_H_
#define BASE_HTTP_TRANSPORT_H_

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace mutant::http {

// TLS and proxy settings of a request. Certificates and keys are PEM text.
struct TransportConfig {
  // If empty, the CAs in $SSL_CERT_FILE and /etc/ssl/certs are trusted.
  std::string ca_certificate = {};
  std::string client_certificate = {};
  std::string client_key = {};
  bool insecure_skip_verify = false;
  // The name to verify and to send as SNI, if it is not the URL's host.
  std::string server_name = {};
  // If empty, $https_proxy and $no_proxy apply, except to loopback hosts.
  std::string proxy_url = {};
};

struct Request {
  std::string method = "GET";
  std::string url;
  std::vector<std::string> headers = {};
  std::string body = {};
  absl::Duration timeout = absl::Seconds(35);
  std::shared_ptr<const TransportConfig> transport =
      std::make_shared<TransportConfig>();
  // If set, receives the body of a 200 response incrementally, and the body is
  // not buffered. Also called with an empty chunk after the headers. Returning
  // false ends the request successfully.
  std::function<bool(std::string_view)> on_body_chunk = {};
  // A larger buffered response body fails the request.
  size_t max_response_bytes = size_t{256} << 20;
  // Opaque to the client. Lets a SendMany caller match responses to requests.
  size_t request_id = 0;
};

struct Response {
  int status = 0;
  // Names are in lower case.
  std::multimap<std::string, std::string, std::less<>> headers;
  std::string body;

  // Returns the comma-joined values of the header `name` (in lower case).
  std::string GetHeader(std::string_view name) const;
  // Returns zero unless Retry-After is a number of seconds.
  absl::Duration GetRetryAfter() const;
};

// Sends HTTP requests. `Client` is the production implementation; tests
// substitute an in-memory server. Implementations are thread-safe.
class Transport {
 public:
  virtual ~Transport() = default;

  // UNAVAILABLE: no complete response was received. CANCELLED: Shutdown was
  // called. In both cases the request may or may not have taken effect.
  absl::StatusOr<Response> Send(Request request);

  // Sends requests from `next_request` until it returns nullopt, at most
  // `max_in_flight` at a time. Calls `on_response` on the calling thread as
  // each one completes.
  virtual void SendMany(
      size_t max_in_flight,
      absl::FunctionRef<std::optional<Request>()> next_request,
      absl::FunctionRef<void(Request, absl::StatusOr<Response>)>
          on_response) = 0;

  // Cancels all in-flight and future requests.
  virtual void Shutdown() = 0;
};

}  // namespace mutant::http

#endif  // BASE_HTTP_TRANSPORT_H_
