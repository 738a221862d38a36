#include "server/service/resource_transaction.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "manifest/json/json.h"
#include "server/planner/projection/child_projection.h"
#include "server/planner/resource_body.h"
#include "server/service/errors.h"
#include "server/service/git_ownership.h"
#include "server/service/revisions.h"

namespace mutant::service {
namespace {

// Only a resource that has a custom resource can be managed by git.
std::string_view FindEffectiveGitOpsMarker(const ServiceContext& context,
                                           const LoadedResource& loaded) {
  return loaded.resource.sync_cursor.cr_uid.empty()
             ? ""
             : FindGitOpsMarker(loaded.body, context.git_tracking_label);
}

}  // namespace

std::string WriteOptions::ComputeIdempotencyKey() const {
  return request_id.empty() || validate_only
             ? ""
             : ComputeDigest({author.identity, request_id}).substr(0, 24);
}

absl::StatusOr<LoadedResource> ResourceTransaction::Open(
    const Key& key, std::string_view etag) {
  LoadedResource loaded;
  ASSIGN_OR_RETURN(loaded.resource, LoadResource(key));
  if (author_.authorize_open)
    RETURN_IF_ERROR(author_.authorize_open(loaded.resource));
  RETURN_IF_ERROR(context_.scope.CheckContains(key));
  if (IsAlreadyCommitted(key) || etag_exempt_keys_.contains(key)) etag = "";
  if (IsAbsent(loaded.resource)) {
    if (!etag.empty()) return MakeStaleEtagError(key);
    return loaded;
  }
  RETURN_IF_ERROR(CheckEtag(context_, loaded.resource, etag));
  loaded.body = ParseJsonOrNull(loaded.resource.latest.body);
  return loaded;
}

absl::StatusOr<LoadedResource> ResourceTransaction::OpenExisting(
    const Key& key, std::string_view etag) {
  ASSIGN_OR_RETURN(LoadedResource loaded, Open(key, ""));
  if (!loaded.exists()) return MakeResourceNotFoundError(key);
  RETURN_IF_ERROR(CheckEtag(context_, loaded.resource, etag));
  return loaded;
}

absl::StatusOr<ResourceChange> ResourceTransaction::Save(LoadedResource& loaded,
                                                         const Json& body,
                                                         std::string action) {
  storage::Resource& resource = loaded.resource;
  storage::Revision revision = {.body = PrintJson(body),
                                .author = author_.name,
                                .action = std::move(action)};
  if (loaded.exists() && revision.body == resource.latest.body)
    return MakeChange(resource, ResourceChange::kUnchanged, body);

  if (author_.authorize_save)
    RETURN_IF_ERROR(author_.authorize_save(loaded.body, body));
  RETURN_IF_ERROR(planner::CheckBodyLimits(body, revision.body));
  RETURN_IF_ERROR(planner::CheckStoredSize(
      revision.body,
      loaded.exists() ? std::string_view(resource.latest.body) : ""));
  if (const std::string_view marker =
          FindEffectiveGitOpsMarker(context_, loaded);
      !marker.empty()) {
    const bool variants_only =
        AreEqualIgnoringVariants(GetKind(resource.key), loaded.body, body);
    if (!variants_only || !HasRuntimeVariants(loaded.body))
      return MakeManagedByGitError(resource.key, marker, variants_only);
  }
  RETURN_IF_ERROR(WriteRevision(loaded, body, std::move(revision)));
  return MakeChange(
      resource,
      loaded.exists() ? ResourceChange::kConfigured : ResourceChange::kCreated,
      body);
}

absl::StatusOr<ResourceChange> ResourceTransaction::SaveWithManifest(
    LoadedResource& loaded, const Json& body, std::string action) {
  ASSIGN_OR_RETURN(ResourceChange change,
                   Save(loaded, body, std::move(action)));
  change.detail =
      BuildResourceView(context_, std::move(loaded.resource), body).manifest;
  return change;
}

absl::StatusOr<ResourceChange> ResourceTransaction::Delete(
    LoadedResource& loaded, bool orphan) {
  storage::Resource& resource = loaded.resource;
  if (const std::string_view marker =
          FindEffectiveGitOpsMarker(context_, loaded);
      !marker.empty())
    return MakeManagedByGitError(resource.key, marker, false);
  if (planner::IsPaused(GetStringMapAt(loaded.body, {"annotations"})))
    return MakeResourcePausedError(resource.key);

  const Progress progress =
      GetSyncErrorProgress(context_, resource).value_or(Progress());
  RemoveResource(resource, author_.name, orphan);
  ResourceChange change =
      MakeChange(resource, ResourceChange::kDeleted, nullptr);
  if (progress.phase == Progress::kBlocked) change.progress = progress;
  change.etag.clear();
  return change;
}

void ResourceTransaction::RetryIfRejected(LoadedResource& loaded) {
  if (loaded.exists() &&
      IsRejectedByCluster(ComputeProgress(context_, loaded.resource,
                                          loaded.resource.latest.number)))
    RequestRetry(loaded);
}

ResourceChange ResourceTransaction::MakeChange(
    const storage::Resource& resource, ResourceChange::Outcome outcome,
    const Json& body) const {
  return {
      .key = resource.key,
      .outcome = outcome,
      .incarnation = resource.latest.incarnation,
      .revision = resource.latest.number,
      .etag = ComputeEtag(context_, resource),
      .progress = ComputeProgress(context_, resource, resource.latest.number),
      .dry_run_body = validate_only_ ? body : Json()};
}

}  // namespace mutant::service
