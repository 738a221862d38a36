#include "server/controller/cache/crd_installation.h"

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "manifest/json/json.h"
#include "server/service/progress.h"
#include "server/service/sync_state/sync_state.h"

namespace mutant::controller {

SyncError MakeClusterMismatchError(std::string_view cause) {
  return {
      service::sync_error_reason::kOtherCluster,
      absl::StrCat("sync is paused and the store is unchanged, because ", cause,
                   "; connect to the original cluster, or restart mutantd with "
                   "--adopt-cluster to push all resources to this cluster")};
}

absl::StatusOr<CrdInstallation> CrdInstallationCache::Get(
    const planner::Kind& kind, const std::string& ns,
    absl::Time min_fetch_time) {
  const absl::MutexLock lock(mutex_);
  std::erase_if(entries_, [now = context_.Now()](const auto& entry) {
    return entry.second.expire_time < now;
  });
  for (const std::string& cache_namespace : {std::string(), ns}) {
    const auto it = entries_.find({kind.name(), cache_namespace});
    if (it != entries_.end() && it->second.fetch_time >= min_fetch_time)
      return it->second.installation;
  }
  CacheEntry fetched = {.fetch_time = context_.Now(),
                        .expire_time = {},
                        .installation = CrdInstallation(),
                        .is_cluster_wide = true};
  fetched.installation = FetchInstallation(kind, ns, fetched.is_cluster_wide);
  // Measured from the end of the fetch: a failed fetch can outlast its TTL.
  fetched.expire_time =
      context_.Now() + absl::Seconds(fetched.installation.ok() ? 30 : 1);
  return (entries_[{kind.name(), fetched.is_cluster_wide ? "" : ns}] = fetched)
      .installation;
}

absl::StatusOr<CrdInstallation> CrdInstallationCache::FetchInstallation(
    const planner::Kind& kind, const std::string& ns, bool& is_cluster_wide) {
  kube::Client& client = *context_.cluster;
  const ApiType& type = kind.type();
  CrdInstallation installation;
  ASSIGN_OR_RETURN(
      const kube::ApiResponse discovery,
      client.Send({"GET", absl::StrCat("/apis/", type.api_version)}));
  installation.has_status_subresource =
      !FindElementByField(GetValueAt(discovery.body, {"resources"}), "name",
                          absl::StrCat(type.plural, "/status"))
           .is_null();

  absl::StatusOr<kube::ApiResponse> identity_response =
      client.Send(kube::MakeGetRequest(
          kCrds, "", absl::StrCat(type.plural, ".", type.group())));
  if (absl::IsPermissionDenied(identity_response.status())) {
    is_cluster_wide = false;
    identity_response = client.Send(kube::MakeGetRequest(kNamespaces, "", ns));
    // A missing namespace is reported later, when the push to it fails.
    if (absl::IsPermissionDenied(identity_response.status()) ||
        absl::IsNotFound(identity_response.status()))
      return installation;
  }
  RETURN_IF_ERROR(identity_response.status());
  const Object object = ParseObjectMetadata(identity_response->body);
  const std::string object_description = absl::StrCat(
      GetStringAt(identity_response->body, {"kind"}), " ", object.name);
  installation.cluster_id = absl::StrCat(object_description, "=", object.uid);
  installation.crd_generation = absl::StrCat(object.generation);
  if (object.terminating) {
    installation.pause_error =
        MakeClusterMismatchError(object_description + " is being deleted");
  } else {
    RETURN_IF_ERROR(CheckClusterId(kind, installation));
  }
  return installation;
}

absl::Status CrdInstallationCache::CheckClusterId(
    const planner::Kind& kind, CrdInstallation& installation) {
  std::vector<std::string> stored_cluster_ids;
  RETURN_IF_ERROR(context_.store.Read([&](const storage::Snapshot& snapshot) {
    stored_cluster_ids = snapshot.ListClusterIds(kind.name());
  }));
  const std::string object_description =
      installation.cluster_id.substr(0, installation.cluster_id.find('='));
  for (const std::string& stored_cluster_id : stored_cluster_ids) {
    if (stored_cluster_id == installation.cluster_id ||
        !stored_cluster_id.starts_with(object_description + "="))
      continue;
    if (adopt_cluster_) {
      LogWarning("adopting this cluster", {{"kind", kind.name()},
                                           {"was", stored_cluster_id},
                                           {"now", installation.cluster_id}});
      RETURN_IF_ERROR(service::UnlinkCustomResources(context_, kind.name(),
                                                     stored_cluster_id));
    } else {
      installation.pause_error = MakeClusterMismatchError(
          object_description +
          " is not the one that this store was synced with (its UID "
          "differs)");
    }
  }
  return absl::OkStatus();
}

}  // namespace mutant::controller
