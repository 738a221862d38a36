#ifndef SERVER_API_BACKEND_H_
#define SERVER_API_BACKEND_H_

#include <functional>

#include "server/api/admission/memory_limiter.h"
#include "server/api/admission/watch_quota.h"
#include "server/api/metrics/metrics.h"
#include "server/auth/authenticator.h"
#include "server/service/controller_stats.h"
#include "server/service/keys/resource_token_manager.h"
#include "server/service/service_context.h"

namespace mutant::api {

// Dependencies shared by the gRPC services and the HTTP server. The referenced
// objects must outlive both servers.
struct Backend {
  const service::ServiceContext& context;
  const auth::Authenticator& authenticator;
  service::ResourceTokenManager& tokens;
  Metrics& metrics;
  std::function<service::ControllerStats()> get_controller_stats;
  mutable MemoryLimiter memory_limiter = {};
  mutable WatchQuota watch_quota = {};
};

}  // namespace mutant::api

#endif  // SERVER_API_BACKEND_H_
