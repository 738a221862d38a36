
#include "server/clients/oci/registry_client.h"

#include <algorithm>
#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "base/http/url.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "re2/re2.h"

namespace mutant::oci {
namespace {

constexpr int kMaxRedirects = 5;
constexpr int kMaxPages = 1000;
constexpr std::string_view kAcceptHeader =
    "Accept: application/vnd.oci.image.index.v1+json, "
    "application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json, application/json";

// Parses a WWW-Authenticate value such as: Bearer realm="URL",service="NAME".
StringMap ParseChallengeParameters(std::string_view challenge) {
  static const LazyRE2 kParameterPattern = {
      R"re((\w+)\s*=\s*(?:"([^"]*)"|([^\s,]*)))re"};
  StringMap parameters;
  std::string name;
  std::string quoted_value;
  std::string unquoted_value;
  while (RE2::FindAndConsume(&challenge, *kParameterPattern, &name,
                             &quoted_value, &unquoted_value))
    parameters[absl::AsciiStrToLower(name)] = quoted_value + unquoted_value;
  return parameters;
}

bool IsAuthFailure(const http::Response& response) {
  return response.status == 400 || response.status == 401 ||
         response.status == 403;
}

std::string MakeBasicAuthorization(const RegistryCredentials& credentials) {
  return "Basic " + absl::Base64Escape(absl::StrCat(credentials.username, ":",
                                                    credentials.password));
}

absl::Status MakeResponseError(const http::Response& response,
                               std::string_view description) {
  const Json body = ParseJson(response.body).value_or(Json());
  const Json::array_t& errors = GetListAt(body, {"errors"});
  const std::string error_detail =
      errors.empty()
          ? ""
          : ": " + TruncateString(GetStringAt(errors[0], {"message"}), 300);
  if (response.status == 404)
    return absl::NotFoundError(
        absl::StrCat(description, " does not exist", error_detail));
  if (response.status == 401 || response.status == 403)
    return absl::UnauthenticatedError(
        absl::StrCat("the registry rejected the credentials for ", description,
                     error_detail, "; check imagePullSecrets"));
  return absl::UnavailableError(absl::StrCat("the registry returned HTTP ",
                                             response.status, " for ",
                                             description, error_detail));
}

}  // namespace

absl::StatusOr<RepositoryClient> RegistryClient::OpenRepository(
    std::string_view repository, const std::vector<std::string>& pull_secrets) {
  ASSIGN_OR_RETURN(ImageReference image, ImageReference::Parse(repository));
  const absl::MutexLock lock(mutex_);
  const absl::Time now = clock_.TimeNow();
  std::erase_if(repository_caches_, [&](const auto& entry) {
    return entry.second->last_used_at < now - absl::Hours(2);
  });
  std::shared_ptr<RepositoryClient::Cache>& cache =
      repository_caches_[ComputeDigest(
          {image.GetRepository(), PrintJson(pull_secrets)})];
  if (cache == nullptr) cache = std::make_shared<RepositoryClient::Cache>();
  cache->last_used_at = now;
  return RepositoryClient(*this, std::move(image), pull_secrets, cache);
}

absl::Status RegistryClient::CheckRateLimit(const std::string& registry) {
  const absl::MutexLock lock(mutex_);
  const auto it = rate_limits_.find(registry);
  if (it == rate_limits_.end() || it->second.blocked_until <= clock_.TimeNow())
    return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      registry, " is rate limiting requests (HTTP 429); backing off"));
}

void RegistryClient::UpdateRateLimit(const std::string& registry,
                                     const http::Response& response) {
  const absl::MutexLock lock(mutex_);
  if (response.status == 429) {
    RateLimitState& rate_limit = rate_limits_[registry];
    rate_limit.blocked_until =
        clock_.TimeNow() +
        std::max(rate_limit.backoff.GetNextDelay(),
                 std::min(response.GetRetryAfter(), absl::Hours(1)));
  } else if (const auto it = rate_limits_.find(registry);
             it != rate_limits_.end() &&
             it->second.blocked_until <= clock_.TimeNow()) {
    rate_limits_.erase(it);
  }
}

RepositoryClient::RepositoryClient(RegistryClient& registry_client,
                                   ImageReference image,
                                   std::vector<std::string> pull_secrets,
                                   std::shared_ptr<Cache> cache)
    : registry_client_(registry_client),
      image_(std::move(image)),
      pull_secrets_(std::move(pull_secrets)),
      cache_(std::move(cache)) {
  const std::string host =
      image_.registry == "docker.io" ? "registry-1.docker.io" : image_.registry;
  base_url_ = absl::StrCat(
      http::UrlOrigin::Parse("http://" + host).IsLoopbackHost() ? "http://"
                                                                : "https://",
      host, "/v2/", image_.path, "/");
}

absl::StatusOr<http::Response> RepositoryClient::Send(
    http::Request request) const {
  // Prevents a remote registry from directing requests to the local host.
  const http::UrlOrigin origin = http::UrlOrigin::Parse(request.url);
  if (origin.IsLoopbackHost()
          ? !http::UrlOrigin::Parse(base_url_).IsLoopbackHost()
          : !origin.is_https()) {
    return absl::FailedPreconditionError(absl::StrCat(
        image_.registry, " directed the request to ",
        QuoteString(origin.scheme + "://" + origin.host),
        ", which is not allowed: only HTTPS to a non-loopback host is "
        "followed"));
  }
  RETURN_IF_ERROR(registry_client_.CheckRateLimit(image_.registry));
  request.timeout = absl::Seconds(20);
  request.max_response_bytes = size_t{16} << 20;
  request.headers.emplace_back("User-Agent: mutantd");
  absl::StatusOr<http::Response> response =
      registry_client_.transport_.Send(std::move(request));
  if (!response.ok())
    return WithContext("no response from " + origin.host, response.status());
  registry_client_.UpdateRateLimit(image_.registry, *response);
  if (response->status == 429)
    RETURN_IF_ERROR(registry_client_.CheckRateLimit(image_.registry));
  return response;
}

absl::StatusOr<std::string> RepositoryClient::FetchToken(
    const StringMap& challenge,
    const std::optional<RegistryCredentials>& credentials) const {
  // After a redirect, the repository can have another name.
  const std::string query = absl::StrCat(
      "service=", http::UrlEscape(GetValueOrEmpty(challenge, "service")),
      "&scope=",
      http::UrlEscape(challenge.contains("scope")
                          ? std::string(GetValueOrEmpty(challenge, "scope"))
                          : absl::StrCat("repository:", image_.path, ":pull")));
  http::Request request = {
      .url = std::string(GetValueOrEmpty(challenge, "realm"))};
  if (credentials.has_value() && !credentials->identity_token.empty()) {
    request.method = "POST";
    request.body = absl::StrCat(
        query, "&client_id=mutantd&grant_type=refresh_token&refresh_token=",
        http::UrlEscape(credentials->identity_token));
  } else {
    absl::StrAppend(&request.url,
                    absl::StrContains(request.url, '?') ? "&" : "?", query);
    if (credentials.has_value())
      request.headers.push_back("Authorization: " +
                                MakeBasicAuthorization(*credentials));
  }
  ASSIGN_OR_RETURN(const http::Response response, Send(std::move(request)));
  if (response.status != 200)
    return MakeResponseError(response, "a token for " + image_.GetRepository());
  const Json token_response = ParseJson(response.body).value_or(Json());
  const std::string& token = GetStringAt(
      token_response,
      {token_response.contains("token") ? "token" : "access_token"});
  if (token.empty() || !std::ranges::all_of(token, absl::ascii_isgraph))
    return absl::UnavailableError(absl::StrCat(
        "the token service of ", image_.registry, " returned no valid token"));
  return "Bearer " + token;
}

absl::StatusOr<http::Response> RepositoryClient::SendAuthenticated(
    const http::Request& request) {
  static const LazyRE2 kHostPattern = {"://([^/?#]*)"};
  ImageReference image = image_;
  if (http::UrlOrigin::Parse(request.url) !=
          http::UrlOrigin::Parse(base_url_) &&
      !RE2::PartialMatch(request.url, *kHostPattern, &image.registry))
    image.registry.clear();
  const auto send_with = [&](const std::string& authorization) {
    http::Request copy = request;
    if (!authorization.empty())
      copy.headers.push_back("Authorization: " + authorization);
    absl::StatusOr<http::Response> response = Send(std::move(copy));
    const absl::MutexLock lock(cache_->mutex);
    if (!authorization.empty() && response.ok() && !IsAuthFailure(*response)) {
      cache_->authorization_by_host[image.registry] = authorization;
    } else if (response.ok()) {
      cache_->authorization_by_host.erase(image.registry);
    }
    return response;
  };

  std::string cached_authorization;
  {
    const absl::MutexLock lock(cache_->mutex);
    cached_authorization =
        GetValueOrEmpty(cache_->authorization_by_host, image.registry);
  }
  ASSIGN_OR_RETURN(http::Response response, send_with(cached_authorization));
  // ECR responds to expired credentials with 400 or 403 and no challenge. Retry
  // without them to obtain one.
  if (IsAuthFailure(response) && response.status != 401 &&
      !cached_authorization.empty()) {
    ASSIGN_OR_RETURN(response, send_with(""));
  }
  if (response.status != 401) return response;

  const std::string challenge = response.GetHeader("www-authenticate");
  ASSIGN_OR_RETURN(
      const std::vector<RegistryCredentials> found,
      FindRegistryCredentials(image, pull_secrets_,
                              registry_client_.operator_credentials_));
  std::vector<std::optional<RegistryCredentials>> candidates(found.begin(),
                                                             found.end());
  if (candidates.empty()) candidates.emplace_back();
  absl::StatusOr<http::Response> result;
  for (const std::optional<RegistryCredentials>& credentials : candidates) {
    const absl::StatusOr<std::string> authorization =
        absl::StartsWithIgnoreCase(challenge, "Bearer")
            ? FetchToken(ParseChallengeParameters(challenge), credentials)
            : credentials.transform(MakeBasicAuthorization).value_or("");
    result =
        authorization.ok() ? send_with(*authorization) : authorization.status();
    if (result.ok() ? !IsAuthFailure(*result)
                    : !absl::IsUnauthenticated(result.status()))
      break;
  }
  return result;
}

absl::StatusOr<http::Response> RepositoryClient::Fetch(
    const std::string& method, std::string url, std::string_view description) {
  for (int redirect_count = 0; redirect_count <= kMaxRedirects;
       ++redirect_count) {
    ASSIGN_OR_RETURN(
        http::Response response,
        SendAuthenticated({.method = method,
                           .url = url,
                           .headers = {std::string(kAcceptHeader)}}));
    if (response.status == 200) return response;
    if (response.status / 100 != 3 || response.GetHeader("location").empty())
      return MakeResponseError(response, description);
    url = http::ResolveUrl(url, response.GetHeader("location"));
  }
  return absl::UnavailableError(
      absl::StrCat("too many redirects in the request for ", description));
}

absl::StatusOr<std::string> RepositoryClient::ResolveDigest(
    const std::string& tag) {
  const std::string url =
      absl::StrCat(base_url_, "manifests/", http::UrlEscape(tag));
  const std::string description =
      absl::StrCat(image_.GetRepository(), ":", tag);
  ASSIGN_OR_RETURN(const http::Response head, Fetch("HEAD", url, description));
  if (const std::string digest = head.GetHeader("docker-content-digest");
      IsImageDigest(digest))
    return digest;
  // Docker-Content-Digest is optional, so fall back to hashing the manifest.
  ASSIGN_OR_RETURN(const http::Response manifest,
                   Fetch("GET", url, description));
  if (GetIntAt(ParseJson(manifest.body).value_or(Json()), {"schemaVersion"}) !=
      2)
    return absl::UnavailableError(
        absl::StrCat("the response for ", description,
                     " is not a manifest with schemaVersion 2"));
  return "sha256:" + ComputeSha256(manifest.body);
}

absl::StatusOr<std::vector<std::string>> RepositoryClient::ListTags() {
  static const LazyRE2 kNextLinkPattern = {R"re(<([^>]*)>[^,<]*rel="?next)re"};
  const std::string description = "the tags of " + image_.GetRepository();
  std::vector<std::string> tags;
  std::string url = base_url_ + "tags/list?n=1000";
  for (int page = 0;
       page < kMaxPages && tags.size() <= size_t{1000} * kMaxPages; ++page) {
    ASSIGN_OR_RETURN(const http::Response response,
                     Fetch("GET", url, description));
    const Json body = ParseJson(response.body).value_or(Json());
    if (!body.contains("tags"))
      return absl::UnavailableError(absl::StrCat(
          "the response for ", description, " has no \"tags\" field"));
    std::ranges::move(GetStringListAt(body, {"tags"}),
                      std::back_inserter(tags));
    std::string next_url;
    if (!RE2::PartialMatch(response.GetHeader("link"), *kNextLinkPattern,
                           &next_url))
      return tags;
    url = http::ResolveUrl(url, next_url);
  }
  return absl::UnavailableError(
      absl::StrCat(description, " exceed the limit of ", kMaxPages, " pages"));
}

absl::StatusOr<std::string> RepositoryClient::FindTag(
    const std::string& digest, const std::string& tag_pattern) {
  ASSIGN_OR_RETURN(std::vector<std::string> tags, ListTags());
  const RE2 pattern(tag_pattern, RE2::Quiet);
  std::erase_if(tags, [&](const std::string& tag) {
    return !IsImageTag(tag) || !RE2::FullMatch(tag, pattern);
  });
  // Each candidate costs one request. Version tags rarely move, so tags cached
  // with `digest` are checked first and tags cached with another digest last.
  std::ranges::sort(tags, std::greater());
  {
    const absl::MutexLock lock(cache_->mutex);
    std::erase_if(tags, [&](const std::string& tag) {
      return cache_->mismatched_tags_by_digest[digest].contains(tag);
    });
    std::ranges::stable_sort(tags, {}, [&](const std::string& tag) {
      const auto it = cache_->digest_by_tag.find(tag);
      if (it == cache_->digest_by_tag.end()) return 1;
      return it->second == digest ? 0 : 2;
    });
  }
  std::string matching_tag;
  for (const std::string& tag : tags) {
    const absl::StatusOr<std::string> tag_digest = ResolveDigest(tag);
    if (absl::IsNotFound(tag_digest.status())) continue;
    RETURN_IF_ERROR(tag_digest.status());
    const absl::MutexLock lock(cache_->mutex);
    cache_->digest_by_tag[tag] = *tag_digest;
    if (*tag_digest == digest) {
      matching_tag = tag;
      break;
    }
    cache_->mismatched_tags_by_digest[digest].insert(tag);
  }
  const absl::MutexLock lock(cache_->mutex);
  cache_->mismatched_tags_by_digest.erase(digest);
  return matching_tag;
}

}  // namespace mutant::oci
