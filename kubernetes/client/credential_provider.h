#ifndef KUBERNETES_CLIENT_CREDENTIAL_PROVIDER_H_
#define KUBERNETES_CLIENT_CREDENTIAL_PROVIDER_H_

#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/http/transport.h"
#include "kubernetes/client/config.h"

namespace mutant::kube {

// The TLS settings and headers that authenticate a request.
struct RequestCredentials {
  std::shared_ptr<const http::TransportConfig> transport;
  std::vector<std::string> headers;
  absl::Time expire_time;
};

// Caches and refreshes RequestCredentials: files are reloaded every minute, and
// an exec plugin is rerun when its credential expires. Thread-safe.
class CredentialProvider {
 public:
  explicit CredentialProvider(Config config) : config_(std::move(config)) {}

  // UNAUTHENTICATED: a file is unreadable or the plugin failed.
  absl::StatusOr<std::shared_ptr<const RequestCredentials>> Get(
      absl::Time now, const std::stop_token& stop_token = {});

  // Call after a 401. Forces a reload if `transport` belongs to the currently
  // cached credentials.
  void Invalidate(const http::TransportConfig* transport);

 private:
  const Config config_;
  absl::Mutex mutex_;
  absl::StatusOr<std::shared_ptr<const RequestCredentials>> credentials_
      ABSL_GUARDED_BY(mutex_);
  absl::Time refresh_time_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
};

}  // namespace mutant::kube

#endif  // KUBERNETES_CLIENT_CREDENTIAL_PROVIDER_H_
