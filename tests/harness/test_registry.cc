#include "tests/harness/test_registry.h"

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "base/crypto.h"
#include "base/testing/commands.h"
#include "httplib.h"
#include "manifest/json/json.h"
#include "re2/re2.h"

namespace mutant {

class TestRegistry::ReverseProxy {
 public:
  ReverseProxy(TestRegistry& registry, int port) : registry_(registry) {
    server_.set_pre_routing_handler(
        [this](const httplib::Request& request, httplib::Response& response) {
          HandleRequest(request, response);
          return httplib::Server::HandlerResponse::Handled;
        });
    server_.set_keep_alive_max_count(1);
    if (port == 0) {
      port = server_.bind_to_any_port("127.0.0.1");
    } else if (!server_.bind_to_port("127.0.0.1", port)) {
      throw std::runtime_error(absl::StrCat("cannot bind port ", port));
    }
    registry.host_ = absl::StrCat("127.0.0.1:", port);
    thread_ = std::jthread([this] { server_.listen_after_bind(); });
    server_.wait_until_ready();
  }
  ~ReverseProxy() { server_.stop(); }

  absl::Mutex mutex;
  ProxyOptions options ABSL_GUARDED_BY(mutex);
  std::vector<std::string> recorded_requests ABSL_GUARDED_BY(mutex);

 private:
  void HandleRequest(const httplib::Request& request,
                     httplib::Response& response) {
    const std::string authorization = request.get_header_value("Authorization");
    ProxyOptions current_options;
    {
      const absl::MutexLock lock(mutex);
      recorded_requests.push_back(absl::StrCat(
          request.method, " ", request.target, " ", authorization));
      current_options = options;
    }
    const std::string basic_authorization =
        "Basic " + absl::Base64Escape("ci:" + current_options.password);
    if (!current_options.failure_substring.empty() &&
        absl::StrContains(request.target, current_options.failure_substring)) {
      response.status = current_options.failure_status;
      response.set_header("Retry-After", "3");
    } else if (request.path == "/token") {
      response.status = authorization == basic_authorization ||
                                current_options.password.empty()
                            ? 200
                            : 401;
      if (response.status == 200)
        response.set_content(PrintJson({{"token", current_options.token}}),
                             "application/json");
    } else if (current_options.auth_scheme != ProxyOptions::kAnonymous &&
               authorization !=
                   (current_options.auth_scheme == ProxyOptions::kBasic
                        ? basic_authorization
                        : "Bearer " + current_options.token)) {
      response.status = authorization.empty()
                            ? 401
                            : current_options.invalid_credentials_status;
      response.set_header(
          "WWW-Authenticate",
          current_options.auth_scheme == ProxyOptions::kBasic
              ? R"(Basic realm="test")"
              : absl::StrCat(R"(Bearer realm="http://)", registry_.host_,
                             R"(/token",service="test")"));
    } else if (!current_options.redirect_host.empty() &&
               absl::StrContains(request.path, "/manifests/")) {
      response.set_redirect(
          absl::StrCat("http://", current_options.redirect_host, request.path),
          307);
    } else {
      ForwardRequest(request, current_options, response);
    }
  }

  void ForwardRequest(const httplib::Request& request,
                      const ProxyOptions& current_options,
                      httplib::Response& response) {
    const http::Response upstream_response =
        ValueOrThrow(registry_.http_client_.Send(
            {.url = registry_.upstream_url_ + request.path}));
    const std::string content_type =
        upstream_response.GetHeader("content-type");
    const bool is_manifest = upstream_response.status == 200 &&
                             absl::StrContains(request.path, "/manifests/");
    // Registries return 404 if Accept omits the manifest's media type.
    response.status =
        is_manifest && !absl::StrContains(request.get_header_value("Accept"),
                                          content_type)
            ? 404
            : upstream_response.status;
    if (is_manifest && current_options.send_digest_header)
      response.set_header("Docker-Content-Digest",
                          upstream_response.GetHeader("docker-content-digest"));
    response.set_content(upstream_response.body, content_type);
    if (upstream_response.status != 200 || is_manifest) return;
    std::vector<std::string> tags =
        GetStringListAt(ParseJsonOrNull(upstream_response.body), {"tags"});
    std::erase_if(tags, [last = request.get_param_value("last")](
                            const std::string& tag) { return tag <= last; });
    if (tags.size() > current_options.tags_per_page) {
      tags.resize(current_options.tags_per_page);
      response.set_header("Link",
                          absl::StrCat("<", request.path, "?last=", tags.back(),
                                       R"(>; rel="next")"));
    }
    response.set_content(PrintJson({{"tags", tags}}), "application/json");
  }

  TestRegistry& registry_;
  httplib::Server server_;
  std::jthread thread_;
};

TestRegistry::TestRegistry(int port) {
  const std::string address = absl::StrCat("127.0.0.1:", FindFreePort());
  upstream_url_ = "http://" + address;
  crane_ = StartProcess({{"crane", "registry", "serve", "--address", address}});
  WaitUntil("the registry", [&] {
    return http_client_.Send({.url = upstream_url_ + "/v2/"}).ok();
  });
  proxy_ = std::make_unique<ReverseProxy>(*this, port);
}

TestRegistry::~TestRegistry() = default;

void TestRegistry::SetProxyOptions(ProxyOptions options) {
  const absl::MutexLock lock(proxy_->mutex);
  proxy_->options = std::move(options);
}

std::string TestRegistry::PushImage(const std::string& repository,
                                    const std::string& content,
                                    const std::vector<std::string>& tags,
                                    const std::string& media_type) {
  Json manifest = {{"schemaVersion", 2},
                   {"mediaType", media_type},
                   {"annotations", {{"content", content}}}};
  if (absl::StrContains(media_type, "index") ||
      absl::StrContains(media_type, "list")) {
    manifest["manifests"].push_back(
        {{"mediaType", "application/vnd.oci.image.manifest.v1+json"},
         {"size", 1},
         {"digest", PushImage(repository, content + " for amd64", {"amd64"})}});
  }
  const std::string manifest_json = PrintJson(manifest);
  for (const std::string& tag : tags) {
    const http::Response response = ValueOrThrow(http_client_.Send(
        {"PUT",
         absl::StrCat(upstream_url_, "/v2/", repository, "/manifests/", tag),
         {"Content-Type: " + media_type},
         manifest_json}));
    if (response.status != 201)
      throw std::runtime_error("cannot push manifest: " + response.body);
  }
  return "sha256:" + ComputeSha256(manifest_json);
}

int TestRegistry::CountRequests(const std::string& pattern) const {
  const RE2 regex(pattern);
  const absl::MutexLock lock(proxy_->mutex);
  return static_cast<int>(std::ranges::count_if(
      proxy_->recorded_requests, [&](const std::string& request) {
        return RE2::PartialMatch(request, regex);
      }));
}

}  // namespace mutant
