#include "client/connection.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/backoff.h"
#include "base/files.h"
#include "base/net/loopback.h"
#include "base/net/tls.h"
#include "base/status_macros.h"
#include "base/stop_signals.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"
#include "manifest/field_error.h"

namespace mutant::client {
namespace {

bool IsLocalAddress(const std::string& server) {
  return server.starts_with("unix:") ||
         IsLoopback(server.substr(0, server.rfind(':')));
}

Options ApplyDefaults(Options options) {
  if (options.server.empty())
    options.server = GetEnvironmentVariable("MUTANT_SERVER");
  if (options.server.empty()) options.server = "127.0.0.1:50051";
  if (options.token.empty() && options.token_file.empty())
    options.token = GetEnvironmentVariable("MUTANT_TOKEN");
  for (const auto& [path, variable] :
       {std::pair{&options.tls_authority, "MUTANT_TLS_CA"},
        {&options.tls_certificate, "MUTANT_TLS_CERT"},
        {&options.tls_key, "MUTANT_TLS_KEY"}}) {
    if (path->empty()) *path = GetEnvironmentVariable(variable);
  }
  return options;
}

bool HasTlsFiles(const Options& options) {
  return !options.tls_authority.empty() || !options.tls_certificate.empty() ||
         !options.tls_key.empty();
}

bool IsTlsDisabled(const Options& options) {
  return options.plaintext || options.server.starts_with("unix:");
}

bool UsesTls(const Options& options) {
  return !IsTlsDisabled(options) &&
         (!IsLocalAddress(options.server) || HasTlsFiles(options) ||
          !options.tls_server_name.empty());
}

absl::Status ValidateOptions(const Options& options) {
  DisableOpenSslCleanupAtExit();
  if (options.server.starts_with("http://") ||
      options.server.starts_with("https://"))
    return absl::InvalidArgumentError(
        absl::StrCat(options.server,
                     " is a URL; the server address must be HOST:PORT or "
                     "unix:PATH"));
  if (!HasTlsFiles(options)) return absl::OkStatus();
  return LoadTlsContext(
             {options.tls_certificate, options.tls_key, options.tls_authority})
      .status();
}

// Returns advice for a connection failure, because gRPC's error
// message rarely identifies the cause.
std::string_view GetConnectionHint(const Options& options) {
  if (IsTlsDisabled(options))
    return "check that mutantd listens on that address without TLS";
  if (!UsesTls(options))
    return "check that mutantd listens on that address; if it serves TLS, "
           "specify its CA certificate (MUTANT_TLS_CA or --tls-ca)";
  return options.tls_certificate.empty()
             ? "check that mutantd serves TLS on that address with a "
               "certificate from a trusted CA; if it requires a client "
               "certificate, specify one (MUTANT_TLS_CERT or --tls-cert)"
             : "check that mutantd serves TLS on that address, and that the "
               "client and server trust each other's certificates";
}

std::shared_ptr<grpc::ChannelCredentials> MakeChannelCredentials(
    const Options& options) {
  if (!UsesTls(options)) return grpc::InsecureChannelCredentials();
  if (!HasTlsFiles(options)) return grpc::SslCredentials({});
  grpc::experimental::TlsChannelCredentialsOptions tls;
  const auto provider =
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          options.tls_key, options.tls_certificate, options.tls_authority,
          /*refresh_interval_sec=*/5);
  if (!options.tls_authority.empty())
    tls.set_root_certificate_provider(provider);
  if (!options.tls_certificate.empty())
    tls.set_identity_certificate_provider(provider);
  return grpc::experimental::TlsCredentials(tls);
}

// If `options_valid` is false, the channel is a placeholder: PrepareContext
// fails before any call uses it.
std::shared_ptr<grpc::Channel> OpenChannel(const Options& options,
                                           bool options_valid) {
  const bool is_local = IsLocalAddress(options.server);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(64 << 20);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, is_local ? 0 : 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 20'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (!options.tls_server_name.empty())
    arguments.SetSslTargetNameOverride(options.tls_server_name);
  return grpc::CreateCustomChannel(options.server,
                                   options_valid
                                       ? MakeChannelCredentials(options)
                                       : grpc::InsecureChannelCredentials(),
                                   arguments);
}

absl::Status FromGrpcStatus(const grpc::Status& grpc_status) {
  absl::Status status(static_cast<absl::StatusCode>(grpc_status.error_code()),
                      grpc_status.error_message());
  v1::ErrorStatus error;
  v1::ErrorDetail detail;
  if (status.ok() || !error.ParseFromString(grpc_status.error_details()) ||
      error.details().empty() || !error.details(0).UnpackTo(&detail)) {
    return status;
  }
  SetField(status, detail.field());
  if (detail.has_document()) status = InDocument(status, detail.document());
  return detail.stored() ? AfterStoring(status) : status;
}

}  // namespace

Client::Connection::Connection(Options options)
    : options_(ApplyDefaults(std::move(options))),
      validation_error_(ValidateOptions(options_)),
      channel_(OpenChannel(options_, validation_error_.ok())),
      stubs_(channel_, channel_, channel_) {}

absl::StatusOr<std::string> Client::Connection::LoadToken() const {
  if (!options_.token.empty()) return options_.token;
  if (!options_.token_file.empty()) return ReadTrimmedFile(options_.token_file);
  if (!IsLocalAddress(options_.server)) return "";
  return ReadTrimmedFile(GetDefaultDataDirectory() + "/admin.token")
      .value_or("");
}

absl::Status Client::Connection::PrepareContext(grpc::ClientContext& context,
                                                absl::Time deadline) const {
  RETURN_IF_ERROR(validation_error_);
  ASSIGN_OR_RETURN(std::string token, LoadToken());
  absl::StripAsciiWhitespace(&token);
  if (!std::ranges::all_of(token, absl::ascii_isprint)) {
    return absl::InvalidArgumentError(
        "the token must be a single line of printable ASCII");
  }
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
  if (deadline != absl::InfiniteFuture())
    context.set_deadline(absl::ToChronoTime(deadline));
  return absl::OkStatus();
}

absl::Status Client::Connection::AddConnectionContext(
    absl::Status status) const {
  if (channel_->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_READY)
    status = absl::Status(
        status.code(),
        absl::StrCat(status.message(), "; ", GetConnectionHint(options_)));
  return WithContext(absl::StrCat("mutantd at ", options_.server), status);
}

absl::Status Client::Connection::RunWithRetries(
    const WatchLimits& limits,
    absl::FunctionRef<grpc::Status(grpc::ClientContext&, RetryPolicy&)> attempt)
    const {
  Backoff backoff(absl::Milliseconds(50), absl::Seconds(1));
  std::optional<absl::Time> retry_deadline;
  RetryPolicy retry_policy = kUntilRetryTimeout;
  bool write_stored = false;
  absl::Status status;
  while (true) {
    grpc::ClientContext context;
    RETURN_IF_ERROR(PrepareContext(context, limits.deadline));
    const std::stop_callback cancel_on_stop(limits.stop,
                                            [&] { context.TryCancel(); });
    status = FromGrpcStatus(attempt(context, retry_policy));
    if (limits.stop.stop_requested()) return absl::OkStatus();
    // CANCELLED is retryable: a server cancels open calls when it shuts down.
    if (!absl::IsUnavailable(status) && !absl::IsCancelled(status)) break;
    write_stored |= WasStored(status);
    if (!retry_deadline.has_value())
      retry_deadline = absl::Now() + options_.retry_for;
    const absl::Duration delay = backoff.GetNextDelay();
    if (retry_policy == kNever ||
        absl::Now() + delay >
            (retry_policy == kUntilDeadline
                 ? limits.deadline
                 : std::min(*retry_deadline, limits.deadline))) {
      status = AddConnectionContext(std::move(status));
      if (write_stored)
        status = WithContext(
            "the write is stored, but the wait was interrupted", status);
      break;
    }
    if (!SleepUnlessStopped(delay, limits.stop)) return absl::OkStatus();
  }
  return write_stored && !status.ok() ? AfterStoring(status) : status;
}

}  // namespace mutant::client
