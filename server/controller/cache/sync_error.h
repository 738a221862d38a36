#ifndef SERVER_CONTROLLER_CACHE_SYNC_ERROR_H_
#define SERVER_CONTROLLER_CACHE_SYNC_ERROR_H_

#include <string>
#include <string_view>

namespace mutant::controller {

// The reason that a resource cannot be synced, reported in its status.
struct SyncError {
  // One of the reason constants in server/service/progress.h.
  std::string_view reason;
  std::string message;
};

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_CACHE_SYNC_ERROR_H_
