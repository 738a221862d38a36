#include "server/service/revisions.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "manifest/json/json.h"
#include "manifest/resource_status.h"
#include "server/planner/health.h"
#include "server/service/service_context.h"

namespace mutant::service {
namespace {

constexpr size_t kMaxFailedBases = 2 * storage::kMaxRetainedRevisions;

std::string ComputeBaseDigest(const Key& key, const Json& body) {
  return ComputeShortDigest({PrintJson(GetBase(key, body))});
}

void SetLatestBaseFailed(storage::Resource& resource, bool has_failed) {
  std::string& failed_bases = resource.sync_report.failed_bases;
  if (!has_failed && failed_bases.empty()) return;
  const std::string digest =
      ComputeBaseDigest(resource.key, ParseJsonOrNull(resource.latest.body));
  std::vector<std::string> digests =
      absl::StrSplit(failed_bases, ' ', absl::SkipEmpty());
  std::erase(digests, digest);
  if (has_failed) digests.push_back(digest);
  if (digests.size() > kMaxFailedBases) digests.erase(digests.begin());
  failed_bases = absl::StrJoin(digests, " ");
}

// Returns whether the base has failed, or nullopt if `status` does not show
// that yet.
std::optional<bool> AssessBaseFailure(const ResourceStatus& status,
                                      const Json& variants) {
  if (status.rollout_state == "Halted" || status.rollout_state == "RolledBack")
    return true;
  if (status.GetReadyCondition().is_true) return false;
  if (status.variants.empty())
    return status.FindCondition("Stalled") != nullptr ? std::optional(true)
                                                      : std::nullopt;

  // A variant can also fail because of its own overrides, so the majority of
  // those that run the base's image decides.
  std::set<std::string_view> ignored_labels;
  for (const Json& variant : variants) {
    if (!GetStringAt(variant, {"image"}).empty())
      ignored_labels.insert(GetStringAt(variant, {"label"}));
  }
  int64_t ready_count = 0;
  int64_t failed_count = 0;
  for (const VariantStatus& variant : status.variants) {
    if (ignored_labels.contains(variant.label)) continue;
    const planner::Health health = planner::ParseHealthReason(variant.reason)
                                       .value_or(planner::Health::kReady);
    ready_count += static_cast<int64_t>(health == planner::Health::kReady &&
                                        variant.replicas > 0);
    failed_count += static_cast<int64_t>(
        planner::IsStalled(health) || health == planner::Health::kUnavailable);
  }
  // During a rollout, the Ready variants may still run an earlier base.
  return failed_count + ready_count == 0 ||
                 (status.rollout_state == "Progressing" && ready_count > 0)
             ? std::nullopt
             : std::optional(failed_count > ready_count);
}

}  // namespace

const Json& GetBase(const Key& key, const Json& body) {
  const std::string_view field = GetKind(key).traits().base_field;
  return field.empty() ? GetValueAt(body, {"spec"})
                       : GetValueAt(body, {"spec", field});
}

bool HasBaseFailed(const storage::Resource& resource, const Json& body) {
  return resource.sync_report.failed_bases.contains(
      ComputeBaseDigest(resource.key, body));
}

void RecordBaseHealth(storage::Resource& resource) {
  const storage::SyncReport& report = resource.sync_report;
  if (report.revision != resource.latest.number) return;
  // Avoids parsing the status of a healthy resource.
  if (report.failed_bases.empty() && !report.status.contains("\"Stalled\"") &&
      !report.status.contains("\"Unavailable\""))
    return;
  if (const std::optional<bool> has_failed = AssessBaseFailure(
          ResourceStatus::Parse(ParseJsonOrNull(report.status)),
          GetValueAt(ParseJsonOrNull(resource.latest.body),
                     {"spec", GetKind(resource.key).traits().variants_field})))
    SetLatestBaseFailed(resource, *has_failed);
}

void AppendRevision(storage::Transaction& transaction,
                    storage::Resource& resource, const Json& body,
                    storage::Revision revision, absl::Time now) {
  if (revision.incarnation.empty())
    revision.incarnation = resource.latest.incarnation;
  // Truncate to the stored precision, and keep revision times monotonic.
  revision.time = std::max(absl::FromUnixMicros(absl::ToUnixMicros(now)),
                           resource.latest.time);
  if (revision.action.starts_with(kRollbackActionPrefix) &&
      !IsAbsent(resource) &&
      GetBase(resource.key, body) !=
          GetBase(resource.key, ParseJsonOrNull(resource.latest.body))) {
    SetLatestBaseFailed(resource, /*has_failed=*/true);
    transaction.SetSyncReport(resource.key, resource.sync_report);
  }
  const std::string base_digest =
      GetKind(resource.key).traits().base_field.empty()
          ? ""
          : ComputeBaseDigest(resource.key, body);
  transaction.AppendRevision(resource, std::move(revision), base_digest);
}

void MarkResourceDeleted(storage::Transaction& transaction,
                         storage::Resource& resource, std::string author,
                         absl::Time now) {
  transaction.Delete(resource, {.incarnation = resource.latest.incarnation,
                                .body = resource.latest.body,
                                .author = std::move(author),
                                .action = kDeleteAction,
                                .time = now});
}

}  // namespace mutant::service
