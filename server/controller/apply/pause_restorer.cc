#include "server/controller/apply/pause_restorer.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "server/planner/metadata_keys.h"

namespace mutant::controller {
namespace {

constexpr int kMaxInspectedVersions = 100;

// Whether the latest write that changed the pause also changed the pod
// template, and either removed the pause or replaced mutantd's own annotation.
absl::StatusOr<bool> WasPauseChangedByUndo(kube::Client& client,
                                           planner::LiveChild newer) {
  // Undrifted means that mutantd wrote the version, which it does only without
  // a pause.
  for (int count = 0; count < kMaxInspectedVersions && newer.projection.drifted;
       ++count) {
    const absl::StatusOr<Json> json =
        client.GetPreviousVersion(kDeployments, newer);
    if (absl::IsOutOfRange(json.status()) || (json.ok() && json->is_null()))
      break;
    RETURN_IF_ERROR(json.status());
    planner::LiveChild older = planner::ProjectChild(kDeployments, *json);
    const bool was_paused = planner::IsPaused(older.annotations);
    if (was_paused != planner::IsPaused(newer.annotations))
      return older.projection.pod_template_hash !=
                 newer.projection.pod_template_hash &&
             (was_paused ||
              GetValueOrEmpty(older.annotations, planner::kAppliedAnnotation) !=
                  GetValueOrEmpty(newer.annotations,
                                  planner::kAppliedAnnotation));
    newer = std::move(older);
  }
  return false;
}

}  // namespace

absl::Status RestorePauses(ReconcileContext& context, const Object& cr,
                           ChildApplyStates& apply_states) {
  if (!std::ranges::contains(context.kind.traits().child_types, kDeployments))
    return absl::OkStatus();
  ChildInformer& informer = context.shard.child_informer(kDeployments);
  for (const planner::LiveChildPointer& live :
       informer.ListByIndex(cr.ns, cr.uid)) {
    if (!live->projection.drifted || live->projection.digest.empty() ||
        live->terminating)
      continue;
    std::optional<size_t>& checked_hash =
        apply_states[{kDeployments, live->name}].checked_pod_template_hash;
    if (checked_hash == live->projection.pod_template_hash) continue;
    ASSIGN_OR_RETURN(const bool is_pause_wrong,
                     WasPauseChangedByUndo(context.client(), *live));
    if (is_pause_wrong) {
      const bool should_pause = !planner::IsPaused(live->annotations);
      Json patch = {{"metadata", MakePreconditionMetadata(*live)}};
      patch["metadata"]["annotations"][planner::kPausedAnnotation] =
          should_pause ? Json("true") : Json();
      ASSIGN_OR_RETURN(
          const kube::ApiResponse response,
          context.client().Send(kube::MakePatchRequest(kDeployments, patch)));
      informer.AssumeUpdated(response.body);
      context.events.push_back(
          {false, event_reason::kPauseRestored,
           absl::StrCat("a rollback of Deployment ", live->name,
                        should_pause ? " removed" : " restored an old",
                        " annotation ", planner::kPausedAnnotation,
                        ", which was reverted")});
    }
    checked_hash = live->projection.pod_template_hash;
  }
  return absl::OkStatus();
}

}  // namespace mutant::controller
