#include "server/controller/apply/patch_executor.h"

#include <algorithm>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"
#include "server/service/resources/spec_update.h"

namespace mutant::controller {
namespace {

using planner::Health;

// If the plan still requests a patch after this many successes, another writer
// is reverting it.
constexpr int kMaxRepeatedPatches = 5;

kube::ApiRequest MakePatchRequest(const planner::ObjectPatch& patch,
                                  const std::string& ns) {
  const ApiType& type = patch.informer_spec->type;
  Json body = patch.make_body();
  Json& metadata = body["metadata"];
  metadata["namespace"] = ns;
  if (patch.target == nullptr) {
    body.update({{"apiVersion", type.api_version}, {"kind", type.kind}});
    return kube::MakeCreateRequest(type, body);
  }
  metadata.update(
      {{"name", patch.target->name},
       {"uid", patch.target->uid},
       {"resourceVersion", absl::StrCat(patch.target->resource_version)}});
  return kube::MakePatchRequest(type, body);
}

}  // namespace

bool PatchExecutor::ApplyPatch(ReconcileContext& context,
                               const planner::ObjectPatch& patch) {
  if (patch.target != nullptr && planner::IsPaused(patch.target->annotations)) {
    health_.MergeWorst(
        {Health::kPaused,
         absl::StrCat("cannot ", patch.description, " until the annotation ",
                      planner::kPausedAnnotation, " is removed")});
    return false;
  }
  const absl::StatusOr<kube::ApiResponse> response =
      context.client().Send(MakePatchRequest(patch, context.key.ns));
  if (response.ok()) {
    context.shard.dependency_tracker().AssumeUpdated(*patch.informer_spec,
                                                     response->body);
    context.warnings.append_range(response->warnings);
  } else if (absl::IsAborted(response.status())) {
    backoff_.Reset();  // The watch will deliver the conflicting write.
  } else if (absl::IsAlreadyExists(response.status())) {
    health_.MergeWorst(
        {retry_time_ == absl::InfinitePast() ? Health::kPending
                                             : Health::kConflict,
         absl::StrCat("cannot ", patch.description,
                      ": the object already exists and is not managed by this "
                      "resource; it was not modified")});
  } else {
    health_.MergeWorst({absl::IsInvalidArgument(response.status())
                            ? Health::kInvalid
                            : Health::kRetrying,
                        absl::StrCat("cannot ", patch.description, ": ",
                                     response.status().message())});
  }
  return response.ok();
}

bool PatchExecutor::Run(ReconcileContext& context, const planner::Plan& plan) {
  std::string backoff_key;
  for (const planner::ObjectPatch& patch : plan.patches)
    absl::StrAppend(&backoff_key, patch.description, "\n");
  for (const planner::SpecUpdate& spec_update : plan.spec_updates)
    absl::StrAppend(&backoff_key, spec_update.name, spec_update.description,
                    "\n");
  if (backoff_key != backoff_key_) {
    *this = {};
    backoff_key_ = backoff_key;
  }
  if (backoff_key.empty()) return false;
  if (context.Now() < retry_time_) {
    context.RequeueAt(retry_time_);
    return false;
  }

  health_ = {};
  bool changed = false;
  for (const planner::ObjectPatch& patch : plan.patches)
    changed |= context.is_leader() && ApplyPatch(context, patch);
  for (const planner::SpecUpdate& spec_update : plan.spec_updates) {
    if (!context.is_leader()) break;
    if (const absl::Status status = service::ApplySpecUpdate(
            context.service_context, context.key, spec_update);
        !status.ok()) {
      health_.MergeWorst(
          {Health::kRetrying, absl::StrCat("cannot ", spec_update.description,
                                           ": ", status.message())});
    }
  }
  if (changed && ++success_count_ >= kMaxRepeatedPatches)
    health_.MergeWorst(
        {Health::kRepeatedDrift,
         absl::StrCat("cannot ", plan.patches.front().description,
                      ": another writer repeatedly reverts "
                      "the change")});
  retry_time_ = context.Now() + backoff_.GetNextDelay();
  context.RequeueAt(changed ? absl::InfinitePast() : retry_time_);
  return changed;
}

}  // namespace mutant::controller
