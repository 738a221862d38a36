#include "kubernetes/client/credential_provider.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/process.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/json/json.h"

namespace mutant::kube {
namespace {

constexpr absl::Duration kFileReloadInterval = absl::Minutes(1);
constexpr absl::Duration kPluginTimeout = absl::Minutes(1);

absl::StatusOr<std::string> ReadCredential(const CredentialSource& source) {
  if (source.file.empty()) return source.value;
  return ReadTrimmedFile(source.file);
}

// Returns the `status` field of the ExecCredential that the plugin prints.
absl::StatusOr<Json> RunExecPlugin(const ExecPlugin& plugin,
                                   const std::stop_token& stop_token) {
  const std::string plugin_description =
      absl::StrCat("the exec plugin ", plugin.command.arguments[0]);
  const auto process = Process::Start(plugin.command);
  if (!process.ok()) {
    return absl::UnavailableError(absl::StrCat(
        plugin_description, " did not start: ", process.status().message(),
        ". ", plugin.install_hint));
  }
  const absl::Time deadline = absl::Now() + kPluginTimeout;
  std::optional<int> exit_code;
  while (!exit_code && !stop_token.stop_requested() && absl::Now() < deadline)
    exit_code = (*process)->Wait(absl::Milliseconds(100));
  if (exit_code != 0) {
    return absl::UnavailableError(absl::StrCat(
        plugin_description, exit_code ? " failed: " : " did not finish: ",
        TruncateString(absl::StripAsciiWhitespace((*process)->ReadStderr()),
                       500)));
  }
  Json status = GetValueAt(ParseJson((*process)->ReadStdout()).value_or(Json()),
                           {"status"});
  if (GetStringAt(status, {"token"}).empty() &&
      GetStringAt(status, {"clientKeyData"}).empty()) {
    return absl::UnavailableError(
        absl::StrCat(plugin_description,
                     " printed no ExecCredential with a token or a key"));
  }
  return status;
}

absl::StatusOr<std::shared_ptr<const RequestCredentials>> LoadCredentials(
    const Config& config, absl::Time now, const std::stop_token& stop_token) {
  const auto transport =
      std::make_shared<http::TransportConfig>(config.transport);
  RequestCredentials credentials = {transport, config.headers,
                                    now + kFileReloadInterval};
  ASSIGN_OR_RETURN(std::string token, ReadCredential(config.token));
  ASSIGN_OR_RETURN(transport->client_certificate,
                   ReadCredential(config.client_certificate));
  ASSIGN_OR_RETURN(transport->client_key, ReadCredential(config.client_key));
  if (config.exec.has_value() && token.empty() &&
      transport->client_key.empty()) {
    ASSIGN_OR_RETURN(const Json status,
                     RunExecPlugin(*config.exec, stop_token));
    token = GetStringAt(status, {"token"});
    transport->client_certificate =
        GetStringAt(status, {"clientCertificateData"});
    transport->client_key = GetStringAt(status, {"clientKeyData"});
    credentials.expire_time =
        ParseTimestamp(GetStringAt(status, {"expirationTimestamp"}))
            .value_or(absl::InfiniteFuture());
  }
  if (!token.empty())
    credentials.headers.push_back("Authorization: Bearer " +
                                  ReplaceControlCharacters(token));
  return std::make_shared<const RequestCredentials>(std::move(credentials));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const RequestCredentials>>
CredentialProvider::Get(absl::Time now, const std::stop_token& stop_token) {
  const absl::MutexLock lock(mutex_);
  if (now >= refresh_time_) {
    credentials_ = LoadCredentials(config_, now, stop_token);
    if (!credentials_.ok())
      credentials_ =
          absl::UnauthenticatedError(credentials_.status().message());
    refresh_time_ =
        std::max(credentials_.ok() ? (*credentials_)->expire_time : now,
                 now + absl::Seconds(1));
  }
  return credentials_;
}

void CredentialProvider::Invalidate(const http::TransportConfig* transport) {
  const absl::MutexLock lock(mutex_);
  if (credentials_.ok() && (*credentials_)->transport.get() == transport)
    refresh_time_ = absl::InfinitePast();
}

}  // namespace mutant::kube
