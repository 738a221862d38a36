// A client of the OCI Distribution API.
//
// It uses HTTPS except on loopback. After a redirect to another origin, it uses
// only the credentials that are configured for that origin.

#ifndef SERVER_CLIENTS_OCI_REGISTRY_CLIENT_H_
#define SERVER_CLIENTS_OCI_REGISTRY_CLIENT_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock_interface.h"
#include "absl/time/time.h"
#include "base/backoff.h"
#include "base/http/transport.h"
#include "manifest/image.h"
#include "manifest/json/json.h"
#include "server/clients/oci/docker_config.h"

namespace mutant::oci {

class RegistryClient;

// Accesses one repository with one set of credentials. Not thread-safe.
//
// NOT_FOUND: no such repository or tag.
// UNAUTHENTICATED: the registry rejected the credentials.
// RESOURCE_EXHAUSTED: the registry returned HTTP 429. Requests fail without
// being sent until the backoff ends.
class RepositoryClient {
 public:
  // Returns the digest of the top-level manifest of `tag`, which may be an
  // image index.
  absl::StatusOr<std::string> ResolveDigest(const std::string& tag);
  // Returns a tag that fully matches the regular expression `tag_pattern` and
  // resolves to `digest`, or "" if there is none. Fails if any page of the tag
  // list cannot be fetched.
  absl::StatusOr<std::string> FindTag(const std::string& digest,
                                      const std::string& tag_pattern);

 private:
  friend class RegistryClient;

  // State that is reused across polls.
  struct Cache {
    // The last accepted Authorization header, by host and port.
    StringMap authorization_by_host;
    // The digest that each tag last resolved to.
    absl::flat_hash_map<std::string, std::string> digest_by_tag;
    // The tags that an interrupted FindTag has already checked, so that a
    // search makes progress despite rate limiting.
    absl::flat_hash_map<std::string, absl::flat_hash_set<std::string>>
        mismatched_tags_by_digest;
    absl::Time last_used_at;
    absl::Mutex mutex;
  };

  RepositoryClient(RegistryClient& registry_client, ImageReference image,
                   std::vector<std::string> pull_secrets,
                   std::shared_ptr<Cache> cache);

  absl::StatusOr<std::vector<std::string>> ListTags();
  // Authenticates when challenged and follows redirects. Any final status other
  // than 200 is an error. `description` names the resource in error messages.
  absl::StatusOr<http::Response> Fetch(const std::string& method,
                                       std::string url,
                                       std::string_view description);
  absl::StatusOr<http::Response> Send(http::Request request) const;
  // Sends `request`, and answers a challenge with each applicable credential
  // until one is accepted.
  absl::StatusOr<http::Response> SendAuthenticated(
      const http::Request& request);
  absl::StatusOr<std::string> FetchToken(
      const StringMap& challenge,
      const std::optional<RegistryCredentials>& credentials) const;

  RegistryClient& registry_client_;
  ImageReference image_;
  std::vector<std::string> pull_secrets_;
  // For example https://HOST/v2/PATH/.
  std::string base_url_;
  std::shared_ptr<Cache> cache_;
};

// Caches tokens and tracks rate limits across polls. Thread-safe.
class RegistryClient {
 public:
  RegistryClient(http::Transport& transport,
                 OperatorCredentials operator_credentials,
                 absl::Clock& clock = absl::Clock::GetRealClock())
      : transport_(transport),
        clock_(clock),
        operator_credentials_(std::move(operator_credentials)) {}

  // Each element of `pull_secrets` is the text of a Docker config. The result
  // must not outlive this client.
  absl::StatusOr<RepositoryClient> OpenRepository(
      std::string_view repository,
      const std::vector<std::string>& pull_secrets);

 private:
  friend class RepositoryClient;

  struct RateLimitState {
    absl::Time blocked_until = absl::InfinitePast();
    Backoff backoff{absl::Seconds(2), absl::Minutes(10)};
  };

  absl::Status CheckRateLimit(const std::string& registry);
  void UpdateRateLimit(const std::string& registry,
                       const http::Response& response);

  http::Transport& transport_;
  absl::Clock& clock_;
  const OperatorCredentials operator_credentials_;
  absl::Mutex mutex_;
  std::map<std::string, RateLimitState> rate_limits_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::shared_ptr<RepositoryClient::Cache>>
      repository_caches_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace mutant::oci

#endif  // SERVER_CLIENTS_OCI_REGISTRY_CLIENT_H_
