#include "server/controller/status/status_writer.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "base/log.h"
#include "base/text.h"
#include "manifest/json/json.h"
#include "server/controller/cache/custom_resource_projection.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"

namespace mutant::controller {
namespace {

constexpr absl::Duration kDebounceDelay = absl::Milliseconds(100);
constexpr absl::Duration kMinWriteInterval = absl::Seconds(1);
constexpr absl::Duration kRejectedWriteRetryDelay = absl::Seconds(15);

}  // namespace

Json BuildStatus(Json fields, const planner::HealthStatus& health_status,
                 const CustomResource& cr,
                 const ResourceStatus& previous_status, absl::Time now) {
  const auto add_condition = [&](std::string_view type, bool is_true,
                                 std::string_view reason,
                                 std::string_view message) {
    const StatusCondition* previous = previous_status.FindCondition(type);
    const bool is_unchanged = previous != nullptr &&
                              previous->is_true == is_true &&
                              !previous->last_transition_time.empty();
    const StatusCondition condition = {
        std::string(type), is_true, std::string(reason), std::string(message),
        is_unchanged ? previous->last_transition_time : FormatTimestamp(now)};
    fields["conditions"].emplace_back(
        condition.ToJson())["observedGeneration"] = cr.generation;
  };
  const bool ready = health_status.health == planner::Health::kReady;
  std::string message = TruncateString(health_status.message, 4000);
  add_condition("Ready", ready, GetHealthReason(health_status.health),
                ready ? GetStringAt(fields, {"summary"}) : message);
  if (!ready)
    add_condition(IsStalled(health_status.health) ? "Stalled" : "Reconciling",
                  true, GetHealthReason(health_status.health), message);
  if (planner::IsPaused(cr.annotations)) {
    const std::string paused_message =
        absl::StrCat("paused by the annotation ", planner::kPausedAnnotation);
    add_condition("Paused", true, "Paused", paused_message);
    if (message.empty()) message = paused_message;
  }
  if (!message.empty()) fields["message"] = message;
  fields["observedGeneration"] = cr.generation;
  return fields;
}

std::optional<Event> MakeTransitionEvent(const ResourceStatus& previous_status,
                                         const ResourceStatus& status) {
  const StatusCondition ready = status.GetReadyCondition();
  if (ready.reason == previous_status.GetReadyCondition().reason)
    return std::nullopt;
  if (status.FindCondition("Stalled") != nullptr)
    return Event{true, ready.reason, ready.message};
  if (previous_status.FindCondition("Stalled") != nullptr)
    return Event{false, event_reason::kRecovered, "no longer stalled"};
  return std::nullopt;
}

void WriteStatus(ReconcileContext& context, const CustomResource& cr,
                 const std::string& status, StatusWriterState& state) {
  const auto compute_write_digest = [&](const CustomResource& live) {
    return ComputeShortDigest(
        {context.installation.crd_generation, status, live.projection.status});
  };
  if (!context.installation.has_status_subresource ||
      status == cr.projection.status ||
      state.last_write_digest == compute_write_digest(cr)) {
    state.next_write_time = absl::InfiniteFuture();
    return;
  }
  const absl::Time now = context.Now();
  const bool status_is_state = context.kind.traits().stores_state_in_status;
  if (state.next_write_time == absl::InfiniteFuture())
    state.next_write_time =
        status_is_state ? now
                        : std::max(now + kDebounceDelay,
                                   state.last_write_time + kMinWriteInterval);
  if (now < state.next_write_time || !context.is_leader()) {
    context.RequeueAt(state.next_write_time);
    return;
  }

  // The status subresource ignores the spec, so the request omits it. It also
  // ignores
  // labels and annotations, but omitting those would remove their field
  // managers.
  Json metadata = MakePreconditionMetadata(cr);
  SetOrErase(metadata, "labels", cr.labels);
  SetOrErase(metadata, "annotations", cr.annotations);
  const ApiType& type = context.kind.type();
  const absl::StatusOr<kube::ApiResponse> response =
      context.client().Send(kube::MakeUpdateStatusRequest(
          type, {{"apiVersion", type.api_version},
                 {"kind", type.kind},
                 {"metadata", std::move(metadata)},
                 {"status", ParseJsonOrNull(status)}}));
  state.last_write_time = now;
  if (response.ok()) {
    state.last_write_digest = compute_write_digest(
        *context.cr_informer().AssumeUpdated(response->body));
    state.next_write_time = absl::InfiniteFuture();
    if (status_is_state) context.RequeueNow();
    return;
  }
  // After a conflict, the watch will deliver the newer CR. A 404 does not prove
  // deletion: the CRD may no longer have a status subresource.
  const bool conflict = absl::IsAborted(response.status());
  if (!conflict && !absl::IsCancelled(response.status())) {
    LogWarning("cannot write status", {{"resource", absl::StrCat(context.key)},
                                       {"error", response.status().message()}});
  }
  if (conflict && status_is_state) {
    state.next_write_time = now + kDebounceDelay;
  } else {
    state.next_write_time =
        now + (conflict || !kube::IsDefiniteFailure(response.status())
                   ? kMinWriteInterval
                   : kRejectedWriteRetryDelay);
  }
  context.RequeueAt(state.next_write_time);
}

}  // namespace mutant::controller
