#define CPPHTTPLIB_OPENSSL_SUPPORT
#define CPPHTTPLIB_LISTEN_BACKLOG 512
// `curl -d` sends JSON with the form-urlencoded content type by default.
#define CPPHTTPLIB_FORM_URL_ENCODED_PAYLOAD_MAX_LENGTH (4 << 20)

#include "server/api/http/http_server.h"

#include <sys/socket.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/net/tls.h"
#include "base/status_macros.h"
#include "httplib.h"
#include "manifest/limits.h"
#include "server/api/http/rest.h"
#include "server/service/write_backend.h"

namespace mutant::api {
namespace {

// Each open connection uses one thread.
constexpr size_t kMaxConnections = 256;
constexpr size_t kMaxBodyBytes = 2 * kMaxResourceBytes;

// Supplies the TLS context for each handshake, reloading the certificate files
// at most once per second. Thread-safe.
class CertificateReloader {
 public:
  CertificateReloader(TlsFiles files, TlsContext initial_context)
      : files_(std::move(files)),
        current_context_(std::move(initial_context)) {}

  bool ConfigureContext(SSL_CTX* context) {
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    // A resumed session would skip verification against a replaced client CA.
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
    // Health probes have no client certificate, so it is optional in the
    // handshake and required by the REST handler.
    if (!files_.certificate_authority.empty())
      SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    SSL_CTX_set_client_hello_cb(
        context,
        [](SSL* connection, int* /*alert*/, void* self) {
          SSL_set_SSL_CTX(connection, static_cast<CertificateReloader*>(self)
                                          ->GetCurrentContext()
                                          .get());
          return SSL_CLIENT_HELLO_SUCCESS;
        },
        this);
    return true;
  }

 private:
  TlsContext GetCurrentContext() {
    const absl::MutexLock lock(mutex_);
    if (absl::Now() > last_load_time_ + absl::Seconds(1)) {
      last_load_time_ = absl::Now();
      // Loading fails if only one of the certificate and key has been replaced;
      // keep the previous context in that case.
      current_context_ = LoadTlsContext(files_).value_or(current_context_);
    }
    return current_context_;
  }

  const TlsFiles files_;
  absl::Mutex mutex_;
  TlsContext current_context_ ABSL_GUARDED_BY(mutex_);
  absl::Time last_load_time_ ABSL_GUARDED_BY(mutex_) = absl::Now();
};

void WriteResponse(httplib::Response& response,
                   const RestResponse& rest_response) {
  response.status = rest_response.status_code;
  if (rest_response.status_code == 401)
    response.set_header("WWW-Authenticate", "Bearer");
  if (!rest_response.body.is_null())
    response.set_content(PrintJson(rest_response.body) + "\n",
                         "application/json");
}

void WriteResponse(httplib::Response& response,
                   const absl::StatusOr<std::string>& text) {
  response.status = text.ok() ? 200 : 503;
  response.set_content(
      text.ok() ? *text : absl::StrCat(text.status().message(), "\n"),
      "text/plain; version=0.0.4; charset=utf-8");
}

class HttpServerImpl final : public HttpServer {
 public:
  HttpServerImpl(const Backend& backend, ListenerConfig listener)
      : backend_(backend), listener_(std::move(listener)) {}
  ~HttpServerImpl() override {
    if (thread_.joinable()) server_->stop();
  }

  const ListenAddress& address() const override { return listener_.address; }

  absl::Status Start() {
    server_ = std::make_unique<httplib::Server>();
    if (listener_.uses_tls()) {
      ASSIGN_OR_RETURN(TlsContext initial_context,
                       LoadTlsContext(listener_.tls));
      certificates_.emplace(listener_.tls, std::move(initial_context));
      server_ = std::make_unique<httplib::SSLServer>(
          [this](httplib::tls::ctx_t context) {
            return certificates_->ConfigureContext(
                static_cast<SSL_CTX*>(context));
          });
    }
    server_->new_task_queue = [] {
      return new httplib::ThreadPool(1, kMaxConnections, kMaxConnections);
    };
    server_->set_payload_max_length(kMaxBodyBytes)
        .set_keep_alive_timeout(2)
        .set_tcp_nodelay(listener_.address.socket_path.empty());
    // Replace httplib's default, SO_REUSEPORT, which would allow binding to a
    // port that is already in use.
    server_->set_socket_options([](socket_t socket) {
      const int enable = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &enable, sizeof(enable));
    });
    AddRoutes();
    if (!Bind())
      return absl::UnavailableError(
          absl::StrCat("cannot listen on ", address().ToString(),
                       "; if the address is in use, set --http-listen to a "
                       "different one, or to \"\" to disable HTTP"));
    thread_ = std::jthread([this] { server_->listen_after_bind(); });
    server_->wait_until_ready();
    return absl::OkStatus();
  }

 private:
  bool Bind() {
    ListenAddress& address = listener_.address;
    if (!address.socket_path.empty()) {
      if (std::error_code error;
          std::filesystem::is_socket(address.socket_path, error))
        std::filesystem::remove(address.socket_path, error);
      return server_->set_address_family(AF_UNIX).bind_to_port(
          address.socket_path,
          /*port=*/80);
    }
    const std::string host(
        absl::StripPrefix(absl::StripSuffix(address.host, "]"), "["));
    if (address.port != 0) return server_->bind_to_port(host, address.port);
    address.port = server_->bind_to_any_port(host);
    return address.port > 0;
  }

  void AddRoutes() {
    using httplib::Request;
    using httplib::Response;
    server_->Get("/healthz", [](const Request&, Response& response) {
      WriteResponse(response, "ok\n");
    });
    server_->Get("/readyz", [this](const Request&, Response& response) {
      WriteResponse(response, CheckReadiness());
    });
    server_->Get("/metrics", [this](const Request&, Response& response) {
      WriteResponse(response,
                    backend_.metrics.Collect(backend_.context,
                                             backend_.get_controller_stats()));
    });
    const auto rest_handler = [this](const Request& request,
                                     Response& response) {
      WriteResponse(response, HandleRestRequest(request));
    };
    // Use path parameters, not a regular expression: std::regex recurses per
    // character, so a long path could overflow the stack.
    for (const char* path_suffix :
         {"", "/:name", "/:name/variants", "/:name/variants/:label"}) {
      const std::string pattern =
          absl::StrCat("/api/v1/namespaces/:ns/mutations", path_suffix);
      server_->Get(pattern, rest_handler)
          .Post(pattern, rest_handler)
          .Put(pattern, rest_handler)
          .Patch(pattern, rest_handler)
          .Delete(pattern, rest_handler);
    }
    server_->set_error_handler([](const Request&, Response& response) {
      if (!response.body.empty()) return;
      std::string message = httplib::status_message(response.status);
      if (response.status == 413)
        absl::StrAppend(&message, ": the request body must be at most ",
                        kMaxBodyBytes, " bytes");
      WriteResponse(response,
                    RestResponse{response.status, {{"error", message}}});
    });
  }

  // A cache sync error affects readiness only with --ha. A standalone instance
  // accepts writes even when the cluster is unreachable.
  absl::StatusOr<std::string> CheckReadiness() const {
    if (backend_.context.stop_token.stop_requested())
      return absl::UnavailableError("stopping");
    RETURN_IF_ERROR(backend_.context.store.Read(
        [](const storage::Snapshot& snapshot) { snapshot.GetHeadPosition(); }));
    if (const std::string cache_sync_error =
            backend_.get_controller_stats().cache_sync_error;
        backend_.context.write_backend.RequiresCluster() &&
        !cache_sync_error.empty())
      return absl::UnavailableError(cache_sync_error);
    return "ok\n";
  }

  RestResponse HandleRestRequest(const httplib::Request& request) const {
    if (!listener_.IsSafeForBearerTokens())
      return {
          403,
          {{"error",
            "bearer tokens require TLS on this address; start mutantd with "
            "--tls-cert, or with --plaintext if a service mesh provides TLS"}}};
    if (listener_.uses_tls() && !listener_.tls.certificate_authority.empty() &&
        !request.peer_cert())
      return {401, {{"error", "a client certificate is required"}}};
    const std::string authorization = request.get_header_value("Authorization");
    const RequestInfo request_info = {.method = "",
                                      .authorization = authorization,
                                      .get_peer_address =
                                          [&] {
                                            return absl::StrCat(
                                                "http:", request.remote_addr,
                                                ":", request.remote_port);
                                          },
                                      .call_context = {}};
    return ServeRest(backend_, request_info, request.method, request.path,
                     request.body);
  }

  const Backend& backend_;
  ListenerConfig listener_;
  std::optional<CertificateReloader> certificates_;
  std::unique_ptr<httplib::Server> server_;
  std::jthread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    const Backend& backend, const ListenerConfig& listener) {
  auto server = std::make_unique<HttpServerImpl>(backend, listener);
  RETURN_IF_ERROR(server->Start());
  return server;
}

}  // namespace mutant::api
