#include "server/kinds/mutation/variant_status.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "manifest/resource_status.h"
#include "server/planner/metadata_keys.h"

namespace mutant::planner::mutation {
namespace {

// Divided among the unready variants, to keep the status within the object size
// limit.
constexpr size_t kTotalMessageBytes = size_t{128} << 10;

std::string_view GetVariantStateName(Health health) {
  return health == Health::kReady || IsRejected(health)
             ? GetHealthReason(health)
             : "Progressing";
}

VariantStatus MakeVariantStatus(const VariantResult& result,
                                size_t max_message_bytes) {
  const auto& [variant, id, live, health_status, pod_selector] = result;
  VariantStatus status = {
      .label = variant->label,
      .state = std::string(GetVariantStateName(health_status.health)),
      .message = TruncateString(health_status.message, max_message_bytes)};
  if (health_status.health != Health::kReady)
    status.reason = GetHealthReason(health_status.health);
  if (live != nullptr) {
    status.deployment = live->name;
    status.replicas = live->projection.replicas;
    status.ready_replicas = live->projection.rollout.ready_replicas;
  }
  return status;
}

// Returns a status for each variant that the spec no longer has, but whose
// children exist.
Json ListPendingRemovals(const std::vector<VariantResult>& results,
                         const ObservedState& observed) {
  absl::flat_hash_set<std::string_view> labels = {""};
  for (const VariantResult& result : results)
    labels.insert(result.variant->label);
  Json removals = Json::array();
  for (const auto& [id, live] : observed.children) {
    const std::string_view label = GetValueOrEmpty(live->labels, kVariantLabel);
    if (live->terminating || !labels.insert(label).second) continue;
    Health health = observed.apply_errors.contains(id) ? Health::kRetrying
                                                       : Health::kPending;
    if (observed.paused || IsPaused(live->annotations))
      health = Health::kPaused;
    removals.push_back({{"label", label}, {"reason", GetHealthReason(health)}});
  }
  return removals;
}

}  // namespace

void SummarizeVariants(const std::vector<VariantResult>& results,
                       const ObservedState& observed, Plan& plan) {
  SetOrErase(plan.status, "removing", ListPendingRemovals(results, observed));
  const auto get_health = [](const VariantResult& result) {
    return result.health_status.health;
  };
  const size_t ready_count =
      std::ranges::count(results, Health::kReady, get_health);
  const size_t max_message_bytes = std::min<size_t>(
      kTotalMessageBytes / (results.size() - ready_count + 1), 2000);
  Json& variant_statuses = plan.status["variants"] = Json::array();
  for (const VariantResult& result : results)
    variant_statuses.push_back(
        MakeVariantStatus(result, max_message_bytes).ToJson());
  plan.status["summary"] =
      absl::StrCat(ready_count, "/", results.size(), " variants ready");
  if (ready_count == results.size()) return;

  const VariantResult& worst =
      *std::ranges::max_element(results, {}, [&](const VariantResult& result) {
        return GetSeverity(get_health(result));
      });
  const int64_t other_count =
      std::ranges::count(results, worst.health_status.health, get_health) - 1;
  plan.health_status = {
      worst.health_status.health,
      absl::StrCat(
          "variant ", QuoteString(worst.variant->label),
          other_count > 0 ? absl::StrCat(" and ", other_count, " more") : "",
          ": ", worst.health_status.message)};
}

}  // namespace mutant::planner::mutation
