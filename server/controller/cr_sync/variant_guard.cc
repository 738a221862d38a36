#include "server/controller/cr_sync/variant_guard.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "server/planner/metadata_keys.h"
#include "server/service/ownership/ownership_tracker.h"
#include "server/service/write/custom_resource_object.h"

namespace mutant::controller {

absl::Status VariantGuard::Observe(const ReconcileContext& context,
                                   const CustomResource& cr) {
  if (context.kind.traits().variants_field.empty()) return absl::OkStatus();
  const CustomResourceProjection& projection = cr.projection;
  if (cr_uid_ != cr.uid) {
    *this = {};
    cr_uid_ = cr.uid;
    ownership_ = service::ReadOwnershipRecord(
        context.shard.child_informer(kControllerRevisions)
            .ListByIndex(cr.ns, cr.uid));

  } else if (!digest_.empty() && cr.generation == ownership_.generation &&
             projection.variant_writers == writers_) {
    ownership_.resource_version =
        std::max(ownership_.resource_version, cr.resource_version);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(service::UpdateOwnership(
      context.service_context, context.key,
      {cr, projection.body, projection.variant_writers}, ownership_));
  writers_ = projection.variant_writers;
  if (const std::string digest = ownership_.ComputeDigest();
      std::exchange(digest_, digest) != digest && record_time_ <= context.Now())
    record_time_ = std::max(context.Now() + absl::Milliseconds(100),
                            record_time_ + absl::Seconds(1));
  return absl::OkStatus();
}

std::pair<kube::ApiRequest, Event> VariantGuard::MakeRestoreRequest(
    const ReconcileContext& context, const CustomResource& cr) const {
  Json body = ParseJsonOrNull(cr.projection.body);
  body["spec"][context.kind.traits().variants_field] =
      ParseJsonOrNull(ownership_.variants);
  return {kube::MakeUpdateRequest(
              context.kind.type(),
              service::BuildCustomResource(context.key, std::move(body), &cr)),
          {false, event_reason::kVariantsKept,
           absl::StrCat(
               ownership_.last_applier,
               " omitted variants that it does not own, so they were kept; to "
               "remove one, use `mutantctl variant rm` or `kubectl edit`: ",
               absl::StrJoin(
                   service::CollectLabels(ownership_.SplitVariants().second),
                   ", "))}};
}

void VariantGuard::AddRecordToPlan(const ReconcileContext& context,
                                   const planner::ParentResource& parent,
                                   const planner::ObservedState& observed,
                                   planner::Plan& plan) {
  if (digest_.empty()) return;
  const auto make_record = [&](std::string data) {
    return planner::MakeRecord(parent, planner::kVariantOwnershipRecordType,
                               digest_, ownership_.generation, std::move(data));
  };
  if (const planner::ChildId id = make_record("").id;
      observed.FindChild(id) != nullptr) {
    plan.children.push_back({id, planner::Child::kRetain});
    return;
  }
  // Earlier records are pruned only once the new one exists.
  bool has_record = false;
  for (const auto& [id, live] : observed.children) {
    if (id.type != kControllerRevisions ||
        GetValueOrEmpty(live->labels, planner::kRecordTypeLabel) !=
            planner::kVariantOwnershipRecordType)
      continue;
    plan.children.push_back({id, planner::Child::kRetain});
    has_record = true;
  }
  if (!has_record && ownership_.variants == "[]") return;
  if (context.Now() < record_time_) {
    plan.RequeueAt(record_time_);
  } else {
    plan.children.push_back(make_record(ownership_.Serialize()));
  }
}

CustomResourcePointer ReleaseVariantListOwnership(
    const ReconcileContext& context, const CustomResource& cr) {
  if (!cr.projection.variant_writers.BlocksServerSideApply() ||
      !context.is_leader())
    return nullptr;
  absl::StatusOr<kube::ApiResponse> response = context.client().Send(
      kube::MakeGetRequest(context.kind.type(), cr.ns, cr.name));
  // After a concurrent write, its watch event triggers another attempt.
  if (!response.ok() ||
      GetResourceVersion(response->body) != cr.resource_version)
    return nullptr;
  service::ReleaseVariantList(context.kind, response->body);
  response = context.client().Send(
      kube::MakeUpdateRequest(context.kind.type(), response->body));
  return response.ok() ? context.cr_informer().AssumeUpdated(response->body)
                       : nullptr;
}

}  // namespace mutant::controller
