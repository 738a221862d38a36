#ifndef TESTS_HARNESS_TEST_REGISTRY_H_
#define TESTS_HARNESS_TEST_REGISTRY_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "base/http/client.h"
#include "base/process.h"

namespace mutant {

// A real OCI registry (`crane registry serve`) on loopback, behind a reverse
// proxy that records requests and adds what crane lacks: authentication,
// pagination, redirects and rate limits. Thread-safe.
class TestRegistry {
 public:
  struct ProxyOptions {
    enum AuthScheme { kAnonymous, kBasic, kBearer };

    AuthScheme auth_scheme = kAnonymous;
    // The password of the user "ci".
    std::string password = "secret";
    // The currently valid bearer token.
    std::string token = "first";
    size_t tags_per_page = 1000;
    // Requests whose path and query contain `failure_substring` receive the
    // HTTP status `failure_status`.
    std::string failure_substring = {};
    int failure_status = 0;
    // If set, the HOST:PORT to which manifest requests are redirected.
    std::string redirect_host = {};
    bool send_digest_header = true;
    // The HTTP status for invalid credentials. Missing credentials get 401.
    int invalid_credentials_status = 401;
  };

  // Port 0 selects a free port.
  explicit TestRegistry(int port = 0);
  ~TestRegistry();

  // HOST:PORT
  const std::string& host() const { return host_; }
  void SetProxyOptions(ProxyOptions options);

  // Pushes an image whose digest depends on `content`, and returns the digest.
  std::string PushImage(const std::string& repository,
                        const std::string& content,
                        const std::vector<std::string>& tags,
                        const std::string& media_type =
                            "application/vnd.oci.image.manifest.v1+json");

  // Counts the recorded requests, formatted as "METHOD /path?query
  // AUTHORIZATION", that match the regular expression `pattern`.
  int CountRequests(const std::string& pattern = "") const;

 private:
  class ReverseProxy;

  std::string host_;
  std::string upstream_url_;
  std::unique_ptr<Process> crane_;
  http::Client http_client_;
  std::unique_ptr<ReverseProxy> proxy_;
};

}  // namespace mutant

#endif  // TESTS_HARNESS_TEST_REGISTRY_H_
