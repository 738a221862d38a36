
#include "server/clients/vault/vault_session.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"
#include "base/http/url.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"

namespace mutant::vault {
namespace {

absl::StatusCode HttpStatusToCode(int http_status) {
  switch (http_status) {
    case 400:
      return absl::StatusCode::kInvalidArgument;
    case 403:
      return absl::StatusCode::kPermissionDenied;
    case 404:
      return absl::StatusCode::kNotFound;
    default:
      return absl::StatusCode::kUnavailable;
  }
}

}  // namespace

VaultSession::VaultSession(http::Transport& transport, const Endpoint& endpoint,
                           std::string secret_id)
    : transport_(transport),
      address_(absl::StripSuffix(endpoint.address, "/")),
      vault_namespace_(endpoint.vault_namespace),
      connection_options_(std::make_shared<http::TransportConfig>(
          http::TransportConfig{.ca_certificate = endpoint.ca_certificate})),
      secret_id_(std::move(secret_id)) {}

absl::StatusOr<std::unique_ptr<VaultSession>> VaultSession::LogIn(
    http::Transport& transport, const Endpoint& endpoint,
    const std::string& role_path, const std::string& role_id,
    const std::string& secret_id) {
  if (const http::UrlOrigin origin = http::UrlOrigin::Parse(endpoint.address);
      !origin.is_https() && !origin.IsLoopbackHost()) {
    return absl::FailedPreconditionError(
        absl::StrCat("Vault address ", QuoteString(endpoint.address),
                     " must start with https:// unless its host is loopback"));
  }
  std::unique_ptr<VaultSession> session(
      new VaultSession(transport, endpoint, secret_id));
  const absl::StatusOr<Json> response_body = session->SendRawRequest(
      "POST", role_path.substr(0, role_path.rfind("/role/")) + "/login",
      {{"role_id", role_id}, {"secret_id", secret_id}});
  if (!response_body.ok())
    return WithContext("cannot log in as " + role_path, response_body.status());
  const std::string& token =
      GetStringAt(*response_body, {"auth", "client_token"});
  if (token.empty() || !std::ranges::all_of(token, absl::ascii_isgraph))
    return absl::UnavailableError(
        absl::StrCat(endpoint.address,
                     " returned a login response without a valid "
                     "auth.client_token"));
  session->token_ = token;
  return session;
}

VaultSession::~VaultSession() {
  // Best effort: a token that is not revoked expires at the end of its TTL.
  if (!token_.empty())
    SendRawRequest("POST", "auth/token/revoke-self", Json::object())
        .IgnoreError();
}

absl::StatusOr<Json> VaultSession::SendRequest(const std::string& method,
                                               const std::string& path,
                                               const Json& body) {
  const absl::StatusOr<Json> response_body = SendRawRequest(method, path, body);
  if (!response_body.ok())
    return WithContext(absl::StrCat(method, " ", path), response_body.status());
  return GetValueAt(*response_body, {"data"});
}

absl::StatusOr<Json> VaultSession::SendRawRequest(std::string method,
                                                  const std::string& path,
                                                  const Json& body) {
  const bool is_list = method == "LIST";
  http::Request request = {
      .method = is_list ? "GET" : std::move(method),
      .url = absl::StrCat(address_, "/v1/", path, is_list ? "?list=true" : ""),
      .headers = {"Content-Type: application/json", "X-Vault-Request: true"},
      .body = body.is_null() ? "" : PrintJson(body),
      .timeout = absl::Seconds(15),
      .transport = connection_options_};
  if (!vault_namespace_.empty())
    request.headers.push_back("X-Vault-Namespace: " + vault_namespace_);
  if (!token_.empty()) request.headers.push_back("X-Vault-Token: " + token_);
  const absl::StatusOr<http::Response> response =
      transport_.Send(std::move(request));
  if (!response.ok())
    return absl::UnavailableError(absl::StrCat("no response from Vault at ",
                                               address_, ": ",
                                               response.status().message()));
  Json response_body = ParseJson(response->body).value_or(Json());
  if (response->status / 100 == 2) return response_body;
  if (response->status / 100 == 3)
    return absl::FailedPreconditionError(
        "Vault returned a redirect, which is not followed; use the address of "
        "the active node or of a load balancer");
  // Some Vault versions echo the secret ID in error messages, so redact it.
  std::string error_detail = absl::StrReplaceAll(
      absl::StrJoin(GetStringListAt(response_body, {"errors"}), "; "),
      {{secret_id_, "..."}, {token_, "..."}});
  absl::RemoveExtraAsciiWhitespace(&error_detail);
  return absl::Status(HttpStatusToCode(response->status),
                      absl::StrCat("Vault returned HTTP ", response->status,
                                   error_detail.empty() ? "" : ": ",
                                   TruncateString(error_detail, 500)));
}

}  // namespace mutant::vault
