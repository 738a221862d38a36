#include "server/api/grpc/grpc_server.h"

#include <cstddef>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/text.h"
#include "google/protobuf/message.h"
#include "grpc/health/v1/health.pb.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "manifest/limits.h"
#include "mutant/v1/key_service.grpc.pb.h"
#include "mutant/v1/mutation_service.grpc.pb.h"
#include "mutant/v1/resource_service.grpc.pb.h"
#include "server/api/grpc/services.h"

namespace mutant::api {
namespace {

// Each call in progress uses one thread. Further calls fail with
// RESOURCE_EXHAUSTED.
constexpr int kMaxConcurrentCalls = 2048;
// Limit on gRPC's request and response buffers. Above it, calls fail with
// RESOURCE_EXHAUSTED.
constexpr size_t kMaxBufferedBytes = size_t{256} << 20;

std::shared_ptr<grpc::ServerCredentials> MakeServerCredentials(
    const ListenerConfig& listener) {
  if (!listener.uses_tls()) return grpc::InsecureServerCredentials();
  const TlsFiles& files = listener.tls;
  const auto provider =
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          files.key, files.certificate, files.certificate_authority,
          /*refresh_interval_sec=*/1);
  // Create fails only for a null provider.
  auto options =
      grpc::experimental::TlsServerCredentialsOptions::Create(provider).value();
  if (!files.certificate_authority.empty()) {
    options.set_root_certificate_provider(provider);
    options.set_cert_request_type(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

}  // namespace

GrpcServer::GrpcServer() = default;

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    const Backend& backend, const ListenerConfig& listener) {
  if (!listener.IsSafeForBearerTokens()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--listen: on ", QuoteString(listener.address.host),
        ", bearer tokens would be sent unencrypted; pass --tls-cert and "
        "--tls-key, or --plaintext if a service mesh provides TLS"));
  }
  std::unique_ptr<GrpcServer> server(new GrpcServer);

  server->services_.push_back(NewKeyService(backend));
  server->services_.push_back(NewMutationService(backend));
  server->services_.push_back(NewResourceService(backend));

  grpc::EnableDefaultHealthCheckService(true);
  // gRPC's health service has no descriptors, which reflection needs.
  google::protobuf::LinkMessageReflection<
      grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  server->address_ = listener.address;
  builder.AddListeningPort(listener.address.ToString(),
                           MakeServerCredentials(listener),
                           &server->address_.port);
  // With gRPC's default, SO_REUSEPORT, binding to a port in use would succeed
  // and connections would be split between the two servers.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Keepalive pings end the watches of disconnected clients. Clients may also
  // send pings.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  builder.AddChannelArgument(
      GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
  builder.SetResourceQuota(grpc::ResourceQuota()
                               .SetMaxThreads(kMaxConcurrentCalls)
                               .Resize(kMaxBufferedBytes));
  // With fewer pollers, gRPC creates and destroys a thread for nearly every
  // concurrent call.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 128);
  for (const auto& service : server->services_)
    builder.RegisterService(service.get());
  server->server_ = builder.BuildAndStart();
  if (server->server_ == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", listener.address.ToString(),
                     "; if the address is in use, set --listen to a different "
                     "one"));
  }

  for (const char* service_name :
       {v1::KeyService::service_full_name(),
        v1::MutationService::service_full_name(),
        v1::ResourceService::service_full_name(), "grpc.health.v1.Health",
        "grpc.reflection.v1.ServerReflection",
        "grpc.reflection.v1alpha.ServerReflection"})
    server->server_->GetHealthCheckService()->SetServingStatus(service_name,
                                                               true);
  return server;
}

GrpcServer::~GrpcServer() {
  if (server_ == nullptr) return;

  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(absl::ToChronoTime(absl::Now() + absl::Seconds(5)));
}

}  // namespace mutant::api
