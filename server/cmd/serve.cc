#include "server/cmd/serve.h"

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/log.h"
#include "base/net/tls.h"
#include "base/status_macros.h"
#include "base/stop_signals.h"
#include "base/version.h"
#include "kubernetes/client/client.h"
#include "kubernetes/client/config.h"
#include "manifest/field_error.h"
#include "manifest/names.h"
#include "server/api/grpc/grpc_server.h"
#include "server/api/http/http_server.h"
#include "server/auth/admin_token.h"
#include "server/auth/authenticator.h"
#include "server/controller/controller.h"
#include "server/kinds/kind_registry.h"
#include "server/service/keys/resource_token_manager.h"
#include "server/service/service_context.h"
#include "server/service/sync_state/sync_state.h"
#include "server/service/write/local_write_backend.h"
#include "server/service/write/replicated_write_backend.h"
#include "server/service/write_backend.h"
#include "storage/store.h"

namespace mutant {
namespace {

constexpr absl::Duration kGarbageCollectionInterval = absl::Minutes(10);

// Deletes expired rows periodically. Returns on SIGTERM or SIGINT.
void RunGarbageCollection(const service::ServiceContext& context,
                          StopSignalWaiter& signals) {
  do {
    if (const absl::Status status = service::DeleteExpiredRows(context);
        !status.ok())
      LogError("cannot delete expired rows", {{"error", status.message()}});
  } while (!signals.Wait(kGarbageCollectionInterval));
}

absl::StatusOr<service::Scope> ParseScope(const ServeFlags& flags) {
  service::Scope scope = {
      {}, {flags.namespaces.begin(), flags.namespaces.end()}, flags.only_name};
  for (const std::string& name : flags.kinds) {
    const absl::StatusOr<const planner::Kind*> kind = planner::FindKind(name);
    if (!kind.ok()) return WithContext("--kinds", kind.status());
    scope.kinds.push_back(*kind);
  }
  for (const std::string& ns : scope.namespaces)
    RETURN_IF_ERROR(CheckDnsLabel("--namespaces", ns));
  if (!scope.only_name.empty())
    RETURN_IF_ERROR(CheckDnsSubdomain("--only", scope.only_name));
  return scope;
}

absl::StatusOr<api::ListenerConfig> BuildListener(const ServeFlags& flags,
                                                  std::string_view flag,
                                                  const std::string& address) {
  api::ListenerConfig listener = {
      {},
      {flags.tls_certificate, flags.tls_key, flags.tls_client_ca},
      flags.plaintext};
  ASSIGN_OR_RETURN(listener.address, api::ListenAddress::Parse(flag, address));
  if (!flags.tls_certificate.empty())
    RETURN_IF_ERROR(LoadTlsContext(listener.tls, {"--tls-cert", "--tls-key",
                                                  "--tls-client-ca"})
                        .status());
  return listener;
}

oci::OperatorCredentials BuildOperatorCredentials(const ServeFlags& flags) {
  const std::string directory = GetEnvironmentVariable("DOCKER_CONFIG");
  return {{flags.operator_registries.begin(), flags.operator_registries.end()},
          (directory.empty() ? GetEnvironmentVariable("HOME") + "/.docker"
                             : directory) +
              "/config.json"};
}

std::unique_ptr<service::WriteBackend> CreateWriteBackend(
    const ServeFlags& flags) {
  if (flags.ha) return std::make_unique<service::ReplicatedWriteBackend>();
  return std::make_unique<service::LocalWriteBackend>();
}

// Returns null with --offline, or if no cluster is configured.
absl::StatusOr<std::unique_ptr<kube::Client>> CreateClusterClient(
    const ServeFlags& flags) {
  if (flags.offline) return nullptr;
  ASSIGN_OR_RETURN(std::optional<kube::Config> config,
                   kube::LoadConfig(kube::ConfigLoadingRules::FromEnvironment(
                       flags.kubeconfig, flags.context)));
  if (config.has_value())
    return std::make_unique<kube::Client>(*std::move(config));
  if (flags.ha)
    return absl::InvalidArgumentError(
        "--ha requires a cluster, and none is configured; pass --kubeconfig");
  LogWarning("no cluster is configured; running in offline mode");
  return nullptr;
}

}  // namespace

absl::Status Serve(const ServeFlags& flags) {
  DisableOpenSslCleanupAtExit();
  StopSignalWaiter signals;
  CaptureLibraryLogs();
  ASSIGN_OR_RETURN(service::Scope scope, ParseScope(flags));
  if (!flags.git_tracking_label.empty())
    RETURN_IF_ERROR(
        CheckQualifiedName("--git-tracking-label", flags.git_tracking_label));
  ASSIGN_OR_RETURN(const api::ListenerConfig grpc_listener,
                   BuildListener(flags, "--listen", flags.listen));
  std::optional<api::ListenerConfig> http_listener;
  if (!flags.http_listen.empty()) {
    ASSIGN_OR_RETURN(http_listener,
                     BuildListener(flags, "--http-listen", flags.http_listen));
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<kube::Client> cluster,
                   CreateClusterClient(flags));
  ASSIGN_OR_RETURN(const std::unique_ptr<storage::Store> store,
                   storage::Store::Open(flags.data_directory));
  ASSIGN_OR_RETURN(const std::string admin_token,
                   auth::LoadAdminToken(flags.data_directory));

  std::stop_source stop_source;
  const std::unique_ptr<service::WriteBackend> write_backend =
      CreateWriteBackend(flags);
  const service::ServiceContext context = {
      .store = *store,
      .write_backend = *write_backend,
      .scope = std::move(scope),
      .cluster = cluster.get(),
      .stop_token = stop_source.get_token(),
      .git_tracking_label = flags.git_tracking_label};
  service::ResourceTokenManager token_manager(context);
  const auth::Authenticator authenticator(context, admin_token);
  api::Metrics metrics;
  std::optional<controller::Controller> controller;
  if (cluster != nullptr)
    controller.emplace(
        context, token_manager,
        controller::ControllerOptions{
            .adopt_cluster = flags.adopt_cluster,
            .registry_credentials = BuildOperatorCredentials(flags)});
  const api::Backend backend = {
      context, authenticator, token_manager, metrics, [&] {
        return controller.has_value() ? controller->GetStats()
                                      : service::ControllerStats();
      }};
  ASSIGN_OR_RETURN(std::unique_ptr<api::GrpcServer> server,
                   api::GrpcServer::Start(backend, grpc_listener));
  std::unique_ptr<api::HttpServer> http_server;
  if (http_listener.has_value()) {
    ASSIGN_OR_RETURN(http_server,
                     api::HttpServer::Start(backend, *http_listener));
  }
  // Start last, so that a failure to listen leaves the cluster unmodified.
  if (controller.has_value()) controller->Start();
  LogInfo("serving",
          {{"version", GetVersion()},
           {"address", server->address().ToString()},
           {"http",
            http_server == nullptr ? "" : http_server->address().ToString()},
           {"data", flags.data_directory},
           {"cluster", cluster == nullptr ? "" : cluster->server()}});

  RunGarbageCollection(context, signals);
  LogInfo("stopping");
  stop_source.request_stop();
  // Stop concurrently: a server drains its calls, and a call that is blocked on
  // the API server returns only when the controller stops.
  {
    const std::jthread grpc_shutdown_thread([&] { server.reset(); });
    const std::jthread http_shutdown_thread([&] { http_server.reset(); });
    if (controller.has_value()) controller->Stop();
  }
  LogInfo("stopped");
  return absl::OkStatus();
}

}  // namespace mutant
