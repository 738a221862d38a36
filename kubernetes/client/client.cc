#include "kubernetes/client/client.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/http/url.h"
#include "base/status_macros.h"
#include "base/stop_signals.h"
#include "base/text.h"
#include "kubernetes/client/watch_decoder.h"
#include "manifest/json/json.h"

namespace mutant::kube {
namespace {

constexpr size_t kMaxInFlightRequests = 16;
constexpr int kMaxThrottledAttempts = 5;
constexpr int kPageSize = 100;

std::string MakeUrlPath(const ApiType& type, std::string_view ns,
                        std::string_view name = "") {
  return absl::StrCat(type.group().empty() ? "/api/" : "/apis/",
                      type.api_version, ns.empty() ? "" : "/namespaces/",
                      http::UrlEscape(ns), "/", type.plural,
                      name.empty() ? "" : "/", http::UrlEscape(name));
}

std::string MakeUrlPath(const ResourceSelector& selector) {
  return absl::StrCat(
      MakeUrlPath(selector.type, selector.ns),
      "?labelSelector=", http::UrlEscape(selector.label_selector),
      "&fieldSelector=", http::UrlEscape(selector.field_selector));
}

ApiRequest MakeWriteRequest(std::string method, const ApiType& type,
                            const Json& object,
                            std::string_view subresource = "") {
  const std::string path = MakeUrlPath(
      type, GetStringAt(object, {"metadata", "namespace"}),
      method == "POST" ? "" : GetStringAt(object, {"metadata", "name"}));
  // Status writes use Ignore, so that an outdated CRD prunes unknown status
  // fields instead of rejecting the write.
  return {std::move(method),
          absl::StrCat(
              path, subresource, "?fieldManager=", kFieldManager,
              "&fieldValidation=", subresource.empty() ? "Strict" : "Ignore"),
          PrintJson(object)};
}

absl::StatusCode ToStatusCode(int64_t http_status, std::string_view reason) {
  switch (http_status) {
    case 400:
    case 413:
    case 422:
      return absl::StatusCode::kInvalidArgument;
    case 401:
      return absl::StatusCode::kUnauthenticated;
    case 403:
    case 405:
      return absl::StatusCode::kPermissionDenied;
    case 404:
      return absl::StatusCode::kNotFound;
    case 409:
      return reason == "AlreadyExists" ? absl::StatusCode::kAlreadyExists
                                       : absl::StatusCode::kAborted;
    case 410:
      return absl::StatusCode::kOutOfRange;
    case 429:
      return absl::StatusCode::kResourceExhausted;
    default:
      return absl::StatusCode::kUnavailable;
  }
}

absl::Status MakeApiError(int64_t http_status, const Json& status) {
  const std::string& message = GetStringAt(status, {"message"});
  // The API server reports etcd's size limits as a 500 without a reason.
  if (http_status == 500 && (message.contains("request is too large") ||
                             message.contains("message larger than max")))
    http_status = 413;
  return absl::Status(
      ToStatusCode(http_status, GetStringAt(status, {"reason"})),
      message.empty()
          ? absl::StrCat("the API server returned HTTP ", http_status)
          : TruncateString(message, 2000));
}

// The header has the format: 299 - "text".
std::string ParseWarningHeader(std::string_view header) {
  const size_t quote_index = header.find('"');
  const Json text =
      ParseJson(header.substr(std::min(quote_index, header.size())))
          .value_or(header);
  return GetStringAt(text, {});
}

}  // namespace

ApiRequest MakeGetRequest(const ApiType& type, std::string_view ns,
                          std::string_view name) {
  return {"GET", MakeUrlPath(type, ns, name)};
}

ApiRequest MakeCreateRequest(const ApiType& type, const Json& object) {
  return MakeWriteRequest("POST", type, object);
}

ApiRequest MakeUpdateRequest(const ApiType& type, const Json& object) {
  return MakeWriteRequest("PUT", type, object);
}

ApiRequest MakeUpdateStatusRequest(const ApiType& type, const Json& object) {
  return MakeWriteRequest("PUT", type, object, "/status");
}

ApiRequest MakeDryRunRequest(ApiRequest write_request) {
  write_request.path += "&dryRun=All";
  return write_request;
}

ApiRequest MakePatchRequest(const ApiType& type, const Json& object) {
  return MakeWriteRequest("PATCH", type, object);
}

ApiRequest MakeDeleteRequest(const ApiType& type, const Object& object,
                             bool orphan) {
  return {
      "DELETE", MakeUrlPath(type, object.ns, object.name),
      PrintJson(
          {{"propagationPolicy", orphan ? "Orphan" : "Background"},
           {"preconditions",
            {{"uid", object.uid},
             {"resourceVersion", absl::StrCat(object.resource_version)}}}})};
}

bool IsDefiniteFailure(const absl::Status& status) {
  return !status.ok() && !absl::IsUnavailable(status) &&
         !absl::IsCancelled(status);
}

absl::StatusOr<http::Request> Client::MakeHttpRequest(
    const ApiRequest& api_request) {
  if (stop_source_.stop_requested())
    return absl::CancelledError("shutting down");
  ASSIGN_OR_RETURN(
      const std::shared_ptr<const RequestCredentials> auth,
      credentials_.Get(clock_.TimeNow(), stop_source_.get_token()));
  http::Request request = {api_request.method,  server_ + api_request.path,
                           auth->headers,       api_request.body,
                           api_request.timeout, auth->transport};
  request.headers.emplace_back("Accept: application/json");
  request.headers.emplace_back("User-Agent: mutantd");
  if (!api_request.body.empty()) {
    request.headers.emplace_back(
        api_request.method == "PATCH"
            ? "Content-Type: application/strategic-merge-patch+json"
            : "Content-Type: application/json");
  }
  return request;
}

std::optional<absl::Duration> Client::GetRetryDelay(
    const http::Request& request, const http::Response& response, int attempt) {
  if (response.status == 401) {
    credentials_.Invalidate(request.transport.get());
    if (attempt == 1) return absl::ZeroDuration();
  }
  if (response.status != 429 || attempt >= kMaxThrottledAttempts)
    return std::nullopt;
  return std::clamp(response.GetRetryAfter(), absl::Seconds(1),
                    absl::Minutes(5));
}

absl::StatusOr<ApiResponse> Client::ParseResponse(
    const absl::StatusOr<http::Response>& response) const {
  if (!response.ok()) {
    return absl::Status(response.status().code(),
                        absl::StrCat("no response from ", server_, ": ",
                                     response.status().message()));
  }
  absl::StatusOr<Json> body = ParseApiJson(response->body);
  if (response->status / 100 != 2)
    return MakeApiError(response->status, body.value_or(Json()));
  if (!body.ok())
    return absl::UnavailableError(
        absl::StrCat("the response from ", server_, " is not JSON"));
  ApiResponse api_response = {*std::move(body), {}};
  for (auto [header, end] = response->headers.equal_range("warning");
       header != end; ++header) {
    api_response.warnings.push_back(ParseWarningHeader(header->second));
  }
  return api_response;
}

void Client::SendMany(
    absl::FunctionRef<std::optional<ApiRequest>()> next_request,
    absl::FunctionRef<void(size_t, absl::StatusOr<ApiResponse>)> on_response) {
  struct PendingRequest {
    ApiRequest api_request;
    int attempt_count = 0;
  };
  std::deque<PendingRequest> queued;
  absl::flat_hash_map<size_t, PendingRequest> in_flight;
  size_t last_request_id = 0;
  // While this is set, no new request is sent until the delay has elapsed.
  std::optional<absl::Duration> retry_delay;

  const auto next_http_request = [&]() -> std::optional<http::Request> {
    while (!retry_delay.has_value()) {
      if (queued.empty()) {
        std::optional<ApiRequest> api_request = next_request();
        if (!api_request.has_value()) break;
        queued.push_back({*std::move(api_request)});
      }
      PendingRequest pending = std::move(queued.front());
      queued.pop_front();
      absl::StatusOr<http::Request> request =
          MakeHttpRequest(pending.api_request);
      if (!request.ok()) {
        on_response(pending.api_request.request_id, request.status());
        continue;
      }
      ++pending.attempt_count;
      request->request_id = ++last_request_id;
      in_flight.emplace(last_request_id, std::move(pending));
      return *std::move(request);
    }
    return std::nullopt;
  };
  const auto handle_http_response = [&](const http::Request& request,
                                        const absl::StatusOr<http::Response>&
                                            response) {
    PendingRequest pending =
        std::move(in_flight.extract(request.request_id).mapped());
    {
      const absl::MutexLock lock(mutex_);
      ++request_counts_[{request.method, response.ok() ? response->status : 0}];
    }
    if (const auto delay = response.ok() ? GetRetryDelay(request, *response,
                                                         pending.attempt_count)
                                         : std::nullopt) {
      retry_delay = std::max(retry_delay, delay);
      queued.push_back(std::move(pending));
    } else {
      on_response(pending.api_request.request_id, ParseResponse(response));
    }
  };

  while (true) {
    transport_->SendMany(kMaxInFlightRequests, next_http_request,
                         handle_http_response);
    if (!retry_delay.has_value()) return;
    SleepUnlessStopped(*std::exchange(retry_delay, std::nullopt),
                       stop_source_.get_token(), clock_);
  }
}

absl::StatusOr<ApiResponse> Client::Send(ApiRequest api_request) {
  std::optional<ApiRequest> pending_request = std::move(api_request);
  absl::StatusOr<ApiResponse> result;
  SendMany([&] { return std::exchange(pending_request, std::nullopt); },
           [&](size_t, absl::StatusOr<ApiResponse> api_response) {
             result = std::move(api_response);
           });
  return result;
}

absl::StatusOr<int64_t> Client::List(
    const ResourceSelector& selector,
    absl::FunctionRef<void(const Json&)> on_item) {
  std::string continue_token;
  while (true) {
    ASSIGN_OR_RETURN(
        const ApiResponse page,
        Send({"GET",
              absl::StrCat(MakeUrlPath(selector), "&limit=", kPageSize,
                           "&continue=", http::UrlEscape(continue_token))}));
    if (!page.body.contains("items"))
      return absl::UnavailableError(
          absl::StrCat("the response from ", server_, " is not a list"));
    for (const Json& item : GetListAt(page.body, {"items"})) on_item(item);
    continue_token = GetStringAt(page.body, {"metadata", "continue"});
    if (continue_token.empty()) return GetResourceVersion(page.body);
  }
}

absl::StatusOr<Json> Client::GetPreviousVersion(const ApiType& type,
                                                const Object& object) {
  const absl::StatusOr<ApiResponse> response =
      Send({"GET", absl::StrCat(MakeUrlPath({type, object.ns, "",
                                             "metadata.name=" + object.name}),
                                "&resourceVersionMatch=Exact&resourceVersion=",
                                object.resource_version - 1)});
  // A storage backend other than etcd may not serve past versions.
  if (absl::IsInvalidArgument(response.status()))
    return absl::OutOfRangeError(response.status().message());
  RETURN_IF_ERROR(response.status());
  for (const Json& item : GetListAt(response->body, {"items"})) {
    if (GetStringAt(item, {"metadata", "uid"}) != object.uid) continue;
    if (GetResourceVersion(item) >= object.resource_version)
      return absl::OutOfRangeError(
          "the API server ignored resourceVersionMatch");
    return absl::StatusOr<Json>(std::in_place, item);
  }
  return Json();
}

absl::Status Client::Watch(
    const ResourceSelector& selector, int64_t resource_version,
    absl::FunctionRef<void(std::string_view, const Json&)> on_event,
    int timeout_seconds) {
  ASSIGN_OR_RETURN(
      http::Request request,
      MakeHttpRequest(
          {.method = "GET",
           .path = absl::StrCat(
               MakeUrlPath(selector),
               "&watch=true&allowWatchBookmarks=true&timeoutSeconds=",
               timeout_seconds, "&resourceVersion=", resource_version),
           .timeout = absl::Seconds(timeout_seconds + 10)}));
  bool stream_opened = false;
  WatchDecoder decoder;
  request.on_body_chunk = [&](std::string_view data) {
    stream_opened = true;
    return decoder.DecodeChunk(data, on_event);
  };
  const absl::StatusOr<http::Response> response = transport_->Send(request);
  if (const std::optional<Json>& failure = decoder.error())
    return MakeApiError(GetIntAt(*failure, {"code"}, 500), *failure);
  if (stream_opened) return absl::OkStatus();
  if (const auto delay =
          response.ok() ? GetRetryDelay(request, *response, 1) : std::nullopt;
      delay && response->status == 429) {
    SleepUnlessStopped(*delay, stop_source_.get_token(), clock_);
    return absl::OkStatus();
  }
  return ParseResponse(response).status();
}

Client::RequestCounts Client::request_counts() const {
  const absl::MutexLock lock(mutex_);
  return request_counts_;
}

void Client::Shutdown() {
  stop_source_.request_stop();
  transport_->Shutdown();
}

}  // namespace mutant::kube
