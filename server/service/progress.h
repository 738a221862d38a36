// Derives the progress of a write from the stored report.

#ifndef SERVER_SERVICE_PROGRESS_H_
#define SERVER_SERVICE_PROGRESS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "manifest/json/json.h"
#include "server/service/service_context.h"
#include "storage/records.h"

namespace mutant::service {

// Sync error reasons: why a resource and its custom resource are out of sync.
namespace sync_error_reason {
inline constexpr std::string_view kOffline = "Offline";
inline constexpr std::string_view kOutOfScope = "OutOfScope";
inline constexpr std::string_view kUnreachable = "Unreachable";
inline constexpr std::string_view kForbidden = "Forbidden";
inline constexpr std::string_view kCrdMissing = "CrdMissing";
inline constexpr std::string_view kOtherCluster = "OtherCluster";
inline constexpr std::string_view kStandby = "Standby";
inline constexpr std::string_view kPaused = "Paused";
inline constexpr std::string_view kRetrying = "Retrying";
inline constexpr std::string_view kRefused = "Refused";
}  // namespace sync_error_reason

// The Progress::reason of a variant that status no longer lists.
inline constexpr std::string_view kVariantRemovedReason = "Removed";

struct Progress {
  // Values match the proto enum Phase.
  enum Phase { kPending = 1, kBlocked, kProgressing, kReady, kStalled };

  Phase phase = kPending;
  std::string reason = "Pending";
  std::string message = "stored; waiting to be applied to the cluster";
  bool applied = false;
  // The phase will not change without user intervention.
  bool is_terminal = false;
};

// Whether a write failed in a way that the removal of an admission policy could
// resolve.
inline bool IsRejectedByCluster(const Progress& progress) {
  return (progress.phase == Progress::kStalled && !progress.applied) ||
         progress.reason == sync_error_reason::kRetrying ||
         progress.reason == sync_error_reason::kForbidden;
}

// Returns the progress for the error that blocks syncing `resource`, if any.
std::optional<Progress> GetSyncErrorProgress(const ServiceContext& context,
                                             const storage::Resource& resource);

// Returns the progress of `revision`, or of its variant `label` if non-empty.
Progress ComputeProgress(const ServiceContext& context,
                         const storage::Resource& resource, int64_t revision,
                         std::string_view label = "");

// A resource as the API returns it. The Synced condition in `manifest` tells
// whether the status describes the latest revision.
struct ResourceView {
  storage::Resource resource;
  Json manifest;
  Progress progress;
  std::string etag = {};
};
// Pass `body` if it is already parsed, to avoid parsing it again.
ResourceView BuildResourceView(const ServiceContext& context,
                               storage::Resource resource, Json body = nullptr);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_PROGRESS_H_
