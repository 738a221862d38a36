#ifndef SERVER_CONTROLLER_CACHE_CRD_INSTALLATION_H_
#define SERVER_CONTROLLER_CACHE_CRD_INSTALLATION_H_

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/controller/cache/sync_error.h"
#include "server/planner/kind.h"
#include "server/service/service_context.h"

namespace mutant::controller {

// The state of a kind's CRD in the connected cluster.
struct CrdInstallation {
  // Identifies the cluster as "KIND NAME=UID" of the CRD or, without permission
  // to get the CRD, of the namespace. Empty if neither can be read.
  std::string cluster_id;
  // The CRD's metadata.generation, which changes with its schema.
  std::string crd_generation;
  bool has_status_subresource = false;
  // Set if sync must pause: the CRD or namespace is terminating, which deletes
  // custom resources as a side effect, or the store was synced with a different
  // cluster.
  std::optional<SyncError> pause_error;
};

// Fetches CrdInstallations. Caches a result for 30 s and an error for 1 s.
// Thread-safe.
class CrdInstallationCache {
 public:
  // With `adopt_cluster`, resources that are linked to a different cluster are
  // unlinked instead of pausing sync.
  CrdInstallationCache(const service::ServiceContext& context,
                       bool adopt_cluster)
      : context_(context), adopt_cluster_(adopt_cluster) {}

  // Returns a result that was fetched at or after `min_fetch_time`.
  absl::StatusOr<CrdInstallation> Get(const planner::Kind& kind,
                                      const std::string& ns,
                                      absl::Time min_fetch_time);

  bool adopt_cluster() const { return adopt_cluster_; }

 private:
  struct CacheEntry {
    absl::Time fetch_time = absl::InfinitePast();
    absl::Time expire_time;
    absl::StatusOr<CrdInstallation> installation;
    // The CRD was readable, so the entry applies to every namespace.
    bool is_cluster_wide = false;
  };

  absl::StatusOr<CrdInstallation> FetchInstallation(const planner::Kind& kind,
                                                    const std::string& ns,
                                                    bool& is_cluster_wide);
  absl::Status CheckClusterId(const planner::Kind& kind,
                              CrdInstallation& installation);

  const service::ServiceContext& context_;
  const bool adopt_cluster_;
  absl::Mutex mutex_;
  // Keyed by (kind, namespace). The namespace is "" for a cluster-wide entry.
  std::map<std::pair<std::string, std::string>, CacheEntry> entries_
      ABSL_GUARDED_BY(mutex_);
};

// Returns the error that pauses sync. `cause` follows the word "because".
SyncError MakeClusterMismatchError(std::string_view cause);

}  // namespace mutant::controller

#endif  // SERVER_CONTROLLER_CACHE_CRD_INSTALLATION_H_
