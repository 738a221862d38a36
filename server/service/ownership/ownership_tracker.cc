#include "server/service/ownership/ownership_tracker.h"

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "kubernetes/client/client.h"
#include "manifest/names.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/resource_body.h"
#include "server/service/errors.h"
#include "server/service/git_ownership.h"
#include "server/service/sync_state/sync_state.h"
#include "server/service/write_backend.h"

namespace mutant::service {
namespace {

constexpr size_t kMaxReplayedVersions = 500;

VariantListVersion ParseVersion(const ServiceContext& context, const Key& key,
                                const ObservedCustomResource& cr) {
  const std::string_view field = GetKind(key).traits().variants_field;
  const StringMap& annotations = cr.object.annotations;
  const Json body = ParseJsonOrNull(cr.body);
  return {.resource_version = cr.object.resource_version,
          .generation = cr.object.generation,
          .variants = GetListAt(body, {"spec", field}),
          .writers = cr.writers,
          .last_applied_labels = CollectLabels(
              GetListAt(ParseJsonOrNull(GetValueOrEmpty(
                            annotations, planner::kLastAppliedAnnotation)),
                        {"spec", field})),
          .has_runtime_variants = HasRuntimeVariants(body),
          .api_author =
              context.write_backend.GetRevisionOrigin(cr.object, cr.body, "")
                  .author,
          .effective_labels =
              GetKind(key).ListVariantLabels(GetValueAt(body, {"spec"})),
          .pushed_time =
              PushedRevision::Parse(
                  GetValueOrEmpty(annotations, planner::kRevisionAnnotation))
                  .time};
}

// Whether a version between `ownership` and `version` could change the result.
bool MayHaveSkippedVersions(const VariantOwnership& ownership,
                            const VariantListVersion& version) {
  const bool has_skipped_generation =
      version.generation > ownership.generation + 1;
  if (!version.writers.has_other_managers) {
    // Only the author of a removal depends on the versions in between.
    return has_skipped_generation && !version.api_author.empty() &&
           !std::ranges::includes(
               CollectLabels(version.variants),
               CollectLabels(ownership.SplitVariants().first));
  }
  if (has_skipped_generation) return true;
  if (ownership.generation == 0 ||
      version.writers.FindLastWriter(version.variants.empty()).name ==
          kube::kFieldManager)
    return false;
  // A change of owners alone does not increment the generation.
  return ListOwnerNames(version.writers) != ownership.owner_names ||
         version.variants != ownership.SplitVariants().first;
}

}  // namespace

VariantOwnership ReadOwnershipRecord(
    const std::vector<planner::LiveChildPointer>& controller_revisions) {
  VariantOwnership newest;
  for (const planner::LiveChildPointer& revision : controller_revisions) {
    if (GetValueOrEmpty(revision->labels, planner::kRecordTypeLabel) !=
        planner::kVariantOwnershipRecordType)
      continue;
    VariantOwnership ownership =
        VariantOwnership::Parse(revision->projection.revision_record);
    // A record is newer than what it records, unless a backup of another
    // cluster restored it.
    if (ownership.resource_version > newest.resource_version &&
        ownership.resource_version < revision->resource_version)
      newest = std::move(ownership);
  }
  return newest;
}

absl::Status UpdateOwnership(const ServiceContext& context, const Key& key,
                             const ObservedCustomResource& cr,
                             VariantOwnership& ownership) {
  if (cr.object.resource_version <= ownership.resource_version)
    return absl::OkStatus();
  // Newest first.
  std::vector<VariantListVersion> versions = {ParseVersion(context, key, cr)};
  bool is_complete = !MayHaveSkippedVersions(ownership, versions.front());
  for (Object object = cr.object;
       !is_complete && versions.size() < kMaxReplayedVersions;) {
    const absl::StatusOr<Json> json =
        context.cluster->GetPreviousVersion(GetKind(key).type(), object);
    if (absl::IsOutOfRange(json.status())) break;
    RETURN_IF_ERROR(json.status());
    object = ParseObjectMetadata(*json);
    is_complete = object.resource_version <= ownership.resource_version;
    if (is_complete) break;
    const VariantListVersion& version = versions.emplace_back(ParseVersion(
        context, key,
        {object, PrintJson(planner::ExtractBody(*json)),
         VariantListWriters::FromCustomResource(GetKind(key), *json)}));
    is_complete = version.generation <= ownership.generation &&
                  ListOwnerNames(version.writers) == ownership.owner_names;
  }

  if (VariantListVersion& oldest = versions.back();
      !is_complete && oldest.generation > ownership.generation + 1)
    oldest.may_follow_unknown_apply =
        !oldest.writers.client_side_applier.empty() ||
        !oldest.writers.server_side_applier.empty();
  if (const bool has_record = ownership.resource_version > 0;
      !is_complete &&
      (!has_record || versions.front().pushed_time > ownership.pushed_time)) {
    ASSIGN_OR_RETURN(const std::optional<storage::Revision> synced,
                     LoadLastSyncedRevision(context, key, cr.object));
    if (synced.has_value())
      versions.push_back(
          {.variants =
               GetListAt(ParseJsonOrNull(synced->body),
                         {"spec", GetKind(key).traits().variants_field}),
           .writers = {.owners = {{std::string(kube::kFieldManager)}}},
           .last_applied_labels = ownership.last_applied_labels});
  }
  for (const VariantListVersion& version : std::views::reverse(versions))
    ownership.AddVersion(version);
  return absl::OkStatus();
}

absl::StatusOr<std::string> RestoreMissingVariants(
    const ServiceContext& context, const Key& key,
    const ObservedCustomResource& cr) {
  const std::string_view field = GetKind(key).traits().variants_field;
  if (!cr.writers.has_other_managers) return std::string(cr.body);
  Json body = ParseJsonOrNull(cr.body);
  if (cr.writers.FindLastWriter(GetListAt(body, {"spec", field}).empty())
          .name == kube::kFieldManager)
    return std::string(cr.body);

  std::vector<planner::LiveChildPointer> records;
  const std::string selector =
      absl::StrCat(planner::kOwnerLabel, "=", ConvertNameToLabelValue(key.name),
                   ",", planner::kRecordTypeLabel);
  absl::Status status =
      context.cluster
          ->List({kControllerRevisions, key.ns, selector},
                 [&](const Json& json) {
                   auto record = std::make_shared<const planner::LiveChild>(
                       planner::ProjectChild(kControllerRevisions, json));
                   if (record->controller.uid == cr.object.uid)
                     records.push_back(std::move(record));
                 })
          .status();
  VariantOwnership ownership = ReadOwnershipRecord(records);
  if (status.ok()) status = UpdateOwnership(context, key, cr, ownership);
  if (!status.ok())
    return WrapClusterError(
        absl::StrCat("cannot read the variant ownership of ", key), status);
  if (ownership.missing_count > 0)
    body["spec"][field] = ParseJsonOrNull(ownership.variants);
  return PrintJson(body);
}

}  // namespace mutant::service
