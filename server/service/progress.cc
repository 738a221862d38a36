#include "server/service/progress.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "manifest/json/json.h"
#include "manifest/resource_status.h"
#include "server/planner/kind.h"
#include "server/planner/resource_body.h"

namespace mutant::service {
namespace {

using planner::Health;

Progress ConvertHealthToProgress(std::string_view reason, std::string message) {
  const std::optional<Health> health = planner::ParseHealthReason(reason);
  if (!health.has_value() || health == Health::kPending) return {};
  Progress::Phase phase = Progress::kBlocked;
  if (health == Health::kReady) phase = Progress::kReady;
  if (health == Health::kRollingOut || health == Health::kUnavailable)
    phase = Progress::kProgressing;
  if (planner::IsStalled(*health)) phase = Progress::kStalled;
  return {.phase = phase,
          .reason = std::string(reason),
          .message = std::move(message),
          .applied = planner::IsApplied(*health),
          .is_terminal = phase == Progress::kStalled};
}

Progress GetResourceProgress(const ResourceStatus& status) {
  StatusCondition ready = status.GetReadyCondition();
  return ConvertHealthToProgress(ready.reason, std::move(ready.message));
}

Progress GetVariantProgress(const ResourceStatus& status,
                            std::string_view label) {
  // If the whole spec is invalid, status has no summary or per-variant entries.
  if (status.summary.empty()) return GetResourceProgress(status);
  if (const VariantStatus* variant = status.FindVariant(label)) {
    return ConvertHealthToProgress(
        variant->reason.empty() ? variant->state : variant->reason,
        variant->message);
  }
  if (const auto removal = status.removal_reasons.find(label);
      removal != status.removal_reasons.end())
    return ConvertHealthToProgress(
        removal->second,
        planner::ParseHealthReason(removal->second) == Health::kPaused
            ? "its deletion is deferred, because it is paused"
            : "its deletion failed, and will be retried");
  return {Progress::kReady, std::string(kVariantRemovedReason),
          "the variant was removed", true};
}

// Converts the stored status for the API. The stored status uses the custom
// resource's generation numbers and does not reflect unsynced revisions.
Json BuildApiStatus(Json status, const storage::Resource& resource,
                    const Progress& progress, bool in_sync) {
  if (!status.is_object()) status = Json::object();
  status["observedGeneration"] = resource.sync_report.revision;
  Json& conditions = status["conditions"];
  if (in_sync) {
    for (Json& condition : conditions)
      condition["observedGeneration"] = resource.sync_report.revision;
    conditions.push_back(StatusCondition{
        "Synced", true, "Synced", "the custom resource has this revision"}
                             .ToJson());
    return status;
  }
  status["message"] = progress.message;
  const auto make_condition = [&](const char* type, bool is_true) {
    return StatusCondition{type, is_true, progress.reason, progress.message}
        .ToJson();
  };
  conditions = {
      make_condition("Ready", false),
      make_condition(
          progress.phase == Progress::kStalled ? "Stalled" : "Reconciling",
          true),
      make_condition("Synced", false)};
  return status;
}

}  // namespace

std::optional<Progress> GetSyncErrorProgress(
    const ServiceContext& context, const storage::Resource& resource) {
  const auto make_progress = [](std::string_view reason,
                                std::string_view message, bool is_terminal) {
    return Progress{reason == sync_error_reason::kRefused ? Progress::kStalled
                                                          : Progress::kBlocked,
                    std::string(reason), std::string(message), false,
                    is_terminal};
  };
  if (context.cluster == nullptr)
    return make_progress(sync_error_reason::kOffline,
                         "offline mode: mutantd is running without a cluster",
                         true);
  if (const absl::Status scope_status =
          context.scope.CheckContains(resource.key);
      !scope_status.ok()) {
    return make_progress(sync_error_reason::kOutOfScope, scope_status.message(),
                         true);
  }
  const std::string& reason = resource.sync_report.sync_error_reason;
  if (reason.empty()) return std::nullopt;
  return make_progress(reason, resource.sync_report.sync_error_message,
                       reason == sync_error_reason::kRefused ||
                           reason == sync_error_reason::kOtherCluster);
}

Progress ComputeProgress(const ServiceContext& context,
                         const storage::Resource& resource, int64_t revision,
                         std::string_view label) {
  if (std::optional<Progress> sync_error =
          GetSyncErrorProgress(context, resource))
    return *std::move(sync_error);
  if (resource.sync_report.revision < revision) return {};
  const Json status = ParseJsonOrNull(resource.sync_report.status);
  return label.empty()
             ? GetResourceProgress(ResourceStatus::ParseWithoutVariants(status))
             : GetVariantProgress(ResourceStatus::Parse(status), label);
}

ResourceView BuildResourceView(const ServiceContext& context,
                               storage::Resource resource, Json body) {
  const Key& key = resource.key;
  Json manifest = planner::MakeManifest(
      GetKind(key), key.ns, key.name,
      body.is_null() ? ParseJsonOrNull(resource.latest.body) : std::move(body));
  Json& metadata = manifest["metadata"];
  metadata["uid"] = resource.latest.incarnation;
  metadata["generation"] = resource.latest.number;
  metadata["creationTimestamp"] = FormatTimestamp(resource.create_time);
  if (resource.deleted)
    return {std::move(resource),
            std::move(manifest),
            {Progress::kReady, "Deleted", "deleted"}};

  Json status = ParseJsonOrNull(resource.sync_report.status);
  const std::optional<Progress> sync_error =
      GetSyncErrorProgress(context, resource);
  const bool in_sync = !sync_error.has_value() &&
                       resource.sync_report.revision == resource.latest.number;
  Progress progress =
      in_sync
          ? GetResourceProgress(ResourceStatus::ParseWithoutVariants(status))
          : sync_error.value_or(Progress());
  manifest["status"] =
      BuildApiStatus(std::move(status), resource, progress, in_sync);
  std::string etag = ComputeEtag(context, resource);
  return {std::move(resource), std::move(manifest), std::move(progress),
          std::move(etag)};
}

}  // namespace mutant::service
