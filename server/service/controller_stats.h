#ifndef SERVER_SERVICE_CONTROLLER_STATS_H_
#define SERVER_SERVICE_CONTROLLER_STATS_H_

#include <cstdint>
#include <string>

namespace mutant::service {

// A snapshot of the controller's state, for health checks and metrics.
struct ControllerStats {
  int64_t queue_depth = 0;
  int64_t leases_held = 0;
  // Why the informer caches are not synced, or "" if they are.
  std::string cache_sync_error = {};
};

}  // namespace mutant::service

#endif  // SERVER_SERVICE_CONTROLLER_STATS_H_
