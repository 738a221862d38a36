#include "base/http/client.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/log/check.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/http/curl_handles.h"
#include "base/net/loopback.h"

namespace mutant::http {
namespace {

// With socks5://, Go programs such as kubectl let the proxy resolve host names.
// libcurl does that only with socks5h://.
std::string EnableRemoteResolution(std::string proxy_url) {
  if (proxy_url.starts_with("socks5:"))
    proxy_url.insert(proxy_url.find(':'), "h");
  return proxy_url;
}

const std::string& GetEnvironmentProxyUrl() {
  static const absl::NoDestructor<std::string> kProxyUrl(GetEnvironmentVariable(
      GetEnvironmentVariable("https_proxy").empty() ? "HTTPS_PROXY"
                                                    : "https_proxy"));
  return *kProxyUrl;
}

constexpr absl::Duration kConnectTimeout = absl::Seconds(10);
// Each idle connection left by a burst of requests holds a few hundred KiB.
constexpr absl::Duration kIdleTimeout = absl::Seconds(5);

void AppendToList(CurlList& list, const std::string& item) {
  list.reset(curl_slist_append(list.release(), item.c_str()));
}

// The libcurl state of one in-flight request.
class Transfer {
 public:
  explicit Transfer(Request request) : request_(std::move(request)) {
    SetOption(CURLOPT_PROTOCOLS_STR, "http,https");
    SetOption(CURLOPT_NOSIGNAL, 1L);
    SetOption(CURLOPT_PIPEWAIT, request_.url.starts_with("https:") ? 1L : 0L);
    SetOption(CURLOPT_TCP_KEEPALIVE, 1L);
    // Each session retains one upload buffer. The default size is 64 KiB.
    SetOption(CURLOPT_UPLOAD_BUFFERSIZE, 16L << 10);
    SetOption(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    SetOption(CURLOPT_ERRORBUFFER, error_buffer_.data());
    SetOption(CURLOPT_CONNECTTIMEOUT_MS,
              absl::ToInt64Milliseconds(kConnectTimeout));
    SetOption(CURLOPT_TIMEOUT_MS, absl::ToInt64Milliseconds(request_.timeout));
    SetOption(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    if (request_.method == "HEAD") SetOption(CURLOPT_NOBODY, 1L);
    if (!request_.body.empty()) {
      SetOption(CURLOPT_POSTFIELDSIZE_LARGE,
                static_cast<curl_off_t>(request_.body.size()));
      SetOption(CURLOPT_POSTFIELDS, request_.body.data());
    }
    SetOption(CURLOPT_WRITEFUNCTION, &OnBody);
    SetOption(CURLOPT_WRITEDATA, this);
    SetOption(CURLOPT_HEADERFUNCTION, &OnHeader);
    SetOption(CURLOPT_HEADERDATA, this);
    AppendToList(headers_, "Expect:");
    for (const std::string& header : request_.headers)
      AppendToList(headers_, header);
    ConfigureTransport(*request_.transport);
    SetOption(CURLOPT_HTTPHEADER, headers_.get());
  }

  CURL* handle() const { return handle_.get(); }
  Request TakeRequest() { return std::move(request_); }

  absl::StatusOr<Response> TakeResult(CURLcode code) {
    if (code == CURLE_OK || stopped_by_caller_) return std::move(response_);
    // Omit details that contain elapsed times, so that repeated failures have
    // identical messages.
    const std::string_view detail = error_buffer_.data();
    const bool use_generic_message =
        detail.empty() || absl::StrContains(detail, " after ");
    return absl::UnavailableError(use_generic_message ? curl_easy_strerror(code)
                                                      : detail);
  }

 private:
  template <typename Value>
  void SetOption(CURLoption option, Value value) {
    curl_easy_setopt(handle(), option, value);
  }

  void SetBlobOption(CURLoption option, const std::string& pem) {
    curl_blob blob = {const_cast<char*>(pem.data()), pem.size(),
                      CURL_BLOB_NOCOPY};
    if (!pem.empty()) SetOption(option, &blob);
  }

  void ConfigureTransport(const TransportConfig& transport) {
    curl_url_set(url_.get(), CURLUPART_URL, request_.url.c_str(), 0);
    const std::string host = GetUrlPart(url_, CURLUPART_HOST);
    if (!transport.server_name.empty()) {
      AppendToList(headers_, absl::StrCat("Host: ", host, ":",
                                          GetUrlPart(url_, CURLUPART_PORT)));
      AppendToList(connect_to_, absl::StrCat("::", host, ":"));
      SetOption(CURLOPT_CONNECT_TO, connect_to_.get());
      curl_url_set(url_.get(), CURLUPART_HOST, transport.server_name.c_str(),
                   0);
    }
    SetOption(CURLOPT_CURLU, url_.get());
    if (!transport.proxy_url.empty()) {
      SetOption(CURLOPT_PROXY,
                EnableRemoteResolution(transport.proxy_url).c_str());
      SetOption(CURLOPT_NOPROXY, "");
    } else if (IsLoopback(host)) {
      SetOption(CURLOPT_PROXY, "");
    } else if (const std::string& proxy_url = GetEnvironmentProxyUrl();
               request_.url.starts_with("https:") &&
               proxy_url.starts_with("socks5:")) {
      SetOption(CURLOPT_PROXY, EnableRemoteResolution(proxy_url).c_str());
    }
    // libcurl's default CA paths are fixed at build time and may not exist.
    static const absl::NoDestructor<std::string> kCaBundlePath(
        GetEnvironmentVariable("SSL_CERT_FILE"));
    SetOption(CURLOPT_CAINFO,
              transport.ca_certificate.empty() && !kCaBundlePath->empty()
                  ? kCaBundlePath->c_str()
                  : nullptr);
    SetOption(CURLOPT_CAPATH,
              transport.ca_certificate.empty() ? "/etc/ssl/certs" : nullptr);
    SetBlobOption(CURLOPT_CAINFO_BLOB, transport.ca_certificate);
    SetBlobOption(CURLOPT_SSLCERT_BLOB, transport.client_certificate);
    SetBlobOption(CURLOPT_SSLKEY_BLOB, transport.client_key);
    if (transport.insecure_skip_verify) {
      SetOption(CURLOPT_SSL_VERIFYPEER, 0L);
      SetOption(CURLOPT_SSL_VERIFYHOST, 0L);
    }
  }

  bool HandleBodyChunk(std::string_view data) {
    if (request_.on_body_chunk == nullptr || response_.status != 200) {
      response_.body.append(data);
      return response_.body.size() <= request_.max_response_bytes;
    }
    stopped_by_caller_ = !request_.on_body_chunk(data);
    return !stopped_by_caller_;
  }

  static size_t OnBody(char* data, size_t /*one*/, size_t size,
                       Transfer* self) {
    return self->HandleBodyChunk({data, size}) ? size : CURL_WRITEFUNC_ERROR;
  }

  static size_t OnHeader(char* data, size_t /*one*/, size_t size,
                         Transfer* self) {
    const std::string_view line = absl::StripAsciiWhitespace({data, size});
    if (line.empty()) {
      int64_t status = 0;
      curl_easy_getinfo(self->handle(), CURLINFO_RESPONSE_CODE, &status);
      self->response_.status = static_cast<int>(status);
      return self->HandleBodyChunk("") ? size : CURL_WRITEFUNC_ERROR;
    }
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      self->response_.headers.emplace(
          absl::AsciiStrToLower(line.substr(0, colon)),
          absl::StripAsciiWhitespace(line.substr(colon + 1)));
    }
    return size;
  }

  Request request_;
  Response response_;
  bool stopped_by_caller_ = false;
  std::array<char, CURL_ERROR_SIZE> error_buffer_ = {};
  CurlUrl url_{curl_url()};
  CurlList headers_;
  CurlList connect_to_;
  std::unique_ptr<CURL, CurlDeleter<curl_easy_cleanup>> handle_{
      curl_easy_init()};
};

}  // namespace

// A curl multi handle, which owns its connections.
class Client::Session {
 public:
  CURLM* get() const { return multi_.get(); }

  absl::Time idle_since;

 private:
  std::unique_ptr<CURLM, CurlDeleter<curl_multi_cleanup>> multi_{
      curl_multi_init()};
};

Client::Client() {
  static const CURLcode kInitResult = curl_global_init(CURL_GLOBAL_DEFAULT);
  CHECK_EQ(kInitResult, CURLE_OK);
}

Client::~Client() = default;

std::unique_ptr<Client::Session> Client::AcquireSession() {
  const absl::MutexLock lock(mutex_);
  if (idle_sessions_.empty())
    idle_sessions_.push_back(std::make_unique<Session>());
  std::unique_ptr<Session> session = std::move(idle_sessions_.back());
  idle_sessions_.pop_back();
  active_sessions_.insert(session.get());
  return session;
}

void Client::ReleaseSession(std::unique_ptr<Session> session,
                            bool discard_connections) {
  const absl::MutexLock lock(mutex_);
  active_sessions_.erase(session.get());
  const absl::Time now = session->idle_since = absl::Now();
  // After one connection times out, the idle ones are probably dead too.
  std::erase_if(idle_sessions_,
                [&](const std::unique_ptr<Session>& idle_session) {
                  return discard_connections ||
                         now - idle_session->idle_since > kIdleTimeout;
                });
  if (!discard_connections) idle_sessions_.push_back(std::move(session));
}

void Client::Shutdown() {
  shut_down_ = true;
  const absl::MutexLock lock(mutex_);
  for (const Session* session : active_sessions_)
    curl_multi_wakeup(session->get());
}

void Client::SendMany(
    size_t max_in_flight,
    absl::FunctionRef<std::optional<Request>()> next_request,
    absl::FunctionRef<void(Request, absl::StatusOr<Response>)> on_response) {
  std::unique_ptr<Session> session = AcquireSession();
  CURLM* multi = session->get();
  absl::flat_hash_map<CURL*, std::unique_ptr<Transfer>> active_transfers;
  bool has_more_requests = true;
  bool timed_out = false;
  while (true) {
    while (has_more_requests && active_transfers.size() < max_in_flight) {
      std::optional<Request> request = next_request();
      has_more_requests = request.has_value();
      if (!has_more_requests) break;
      auto transfer = std::make_unique<Transfer>(*std::move(request));
      CURL* handle = transfer->handle();
      curl_multi_add_handle(multi, handle);
      active_transfers[handle] = std::move(transfer);
    }
    if (active_transfers.empty() || shut_down_) break;

    const size_t previous_active_count = active_transfers.size();
    int count = 0;
    curl_multi_perform(multi, &count);
    while (const CURLMsg* message = curl_multi_info_read(multi, &count)) {
      const CURLcode code = message->data.result;
      const std::unique_ptr<Transfer> transfer =
          std::move(active_transfers.extract(message->easy_handle).mapped());
      curl_multi_remove_handle(multi, transfer->handle());
      timed_out |= code == CURLE_OPERATION_TIMEDOUT;
      on_response(transfer->TakeRequest(), transfer->TakeResult(code));
    }
    if (active_transfers.size() == previous_active_count)
      curl_multi_poll(multi, nullptr, 0, /*timeout_ms=*/5000, nullptr);
  }
  for (const auto& [handle, transfer] : active_transfers) {
    curl_multi_remove_handle(multi, handle);
    on_response(transfer->TakeRequest(), absl::CancelledError("shutting down"));
  }
  ReleaseSession(std::move(session), timed_out);
}

}  // namespace mutant::http
