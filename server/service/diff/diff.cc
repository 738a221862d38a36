#include "server/service/diff/diff.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "kubernetes/client/client.h"
#include "manifest/json/json.h"
#include "manifest/names.h"
#include "server/planner/changes.h"
#include "server/planner/child_object.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"
#include "server/planner/resource_body.h"
#include "server/service/errors.h"
#include "server/service/resources/apply.h"
#include "server/service/write_backend.h"

namespace mutant::service {
namespace {

using planner::Child;
using planner::ChildId;

constexpr auto kAutoscalerInformer =
    planner::MakeInformerSpec<planner::ProjectAutoscaler>(kAutoscalers);

// These limits bound the response size when many children have distinct diffs.
constexpr size_t kMaxChangesPerResource = 2000;
constexpr size_t kMaxChangesPerChild = 25;

std::vector<FieldChange> TruncateChanges(std::vector<FieldChange> changes,
                                         size_t limit) {
  if (changes.size() <= limit) return changes;
  const size_t omitted_count = changes.size() - limit;
  changes.resize(limit);
  changes.push_back(
      {absl::StrCat("... and ", FormatCount(static_cast<int64_t>(omitted_count),
                                            "more change")),
       "", ""});
  return changes;
}

// Returns the labels, annotations and spec, without the annotations that change
// on every write.
Json ExtractComparableFields(const Json& object) {
  Json metadata = {
      {"labels", GetStringMapAt(object, {"metadata", "labels"})},
      {"annotations", GetStringMapAt(object, {"metadata", "annotations"})}};
  metadata["annotations"].erase(planner::kAppliedAnnotation);
  metadata["annotations"].erase(planner::kDeploymentRevisionAnnotation);
  Json comparable = {{"metadata", std::move(metadata)}};
  comparable["spec"] = GetValueAt(object, {"spec"});
  return comparable;
}

void RecordChildUpdate(const ChildId& id, const Json& before, const Json& after,
                       ResourceDiff& diff) {
  ChildDiff child_diff = {
      .kind = std::string(id.type.kind),
      .outcome = ResourceChange::kConfigured,
      .restarts_pods = GetValueAt(before, {"spec", "template"}) !=
                           GetValueAt(after, {"spec", "template"}) &&
                       GetIntAt(before, {"spec", "replicas"}, 1) > 0 &&
                       GetIntAt(after, {"spec", "replicas"}, 1) > 0,
      .changes = TruncateChanges(ComputeFieldChanges(before, after),
                                 kMaxChangesPerChild)};
  if (!child_diff.changes.empty())
    diff.child_diffs[std::move(child_diff)].push_back(id.name);
}

void RecordChildOutcome(const ChildId& id, ResourceChange::Outcome outcome,
                        ResourceDiff& diff,
                        std::string_view rejection_message = "") {
  // Remove the child's name, so that equal errors are grouped in one ChildDiff.
  const std::string normalized_message = absl::StrReplaceAll(
      rejection_message, {{absl::StrCat(" \"", id.name, "\""), ""}});
  diff.child_diffs[{.kind = std::string(id.type.kind),
                    .outcome = outcome,
                    .rejection_message =
                        TruncateString(normalized_message, 1000)}]
      .push_back(id.name);
}

// Returns the changes to show. They exclude mutantd's bookkeeping: the creation
// of generated objects, and the deletion of rollout records.
planner::Changes ComputeVisibleChanges(const planner::Plan& plan,
                                       const planner::ObservedState& observed) {
  planner::Changes changes = ComputeChanges(plan, observed);
  std::erase_if(changes.writes, [](const planner::ChildWrite& write) {
    return write.child->management_policy != Child::kManaged;
  });
  std::erase_if(changes.deletions, [](const planner::ChildDeletion& deletion) {
    return deletion.id.type == kControllerRevisions;
  });
  return changes;
}

// Compares a plan with the live children in the cluster.
class LiveDiff {
 public:
  LiveDiff(const ServiceContext& context, const planner::Kind& kind,
           ResourceDiff& diff)
      : client_(*context.cluster),
        kind_(kind),
        other_variant_kind_(context.scope.FindOtherVariantKind(kind)),
        diff_(diff),
        ns_(diff.key.ns),
        now_(context.Now()) {}

  // With `is_deleted`, compares with an empty plan.
  absl::Status Run(planner::ParentResource parent, bool is_deleted) {
    const absl::StatusOr<kube::ApiResponse> cr =
        client_.Send(kube::MakeGetRequest(kind_.type(), ns_, parent.name));
    if (cr.ok()) {
      cr_ = ParseObjectMetadata(cr->body);
      parent.uid = cr_.uid;
      parent.status = GetValueAt(cr->body, {"status"});
      observed_ = planner::BuildObservedState(
          kind_.traits().child_types,
          std::bind_front(&LiveDiff::ListChildren, this),
          [this](const std::string& index_key) {
            return !QueryObjects({&kAutoscalerInformer, "", index_key}).empty();
          });
    } else if (!absl::IsNotFound(cr.status())) {
      return cr.status();
    }
    RETURN_IF_ERROR(first_error_);
    if (other_variant_kind_ != nullptr &&
        client_
            .Send(kube::MakeGetRequest(other_variant_kind_->type(), ns_,
                                       parent.name))
            .ok())
      observed_.namesake_deployments.emplace();
    observed_.preview = true;
    observed_.query_objects = [this](const planner::ObjectQuery& query) {
      return QueryObjects(query);
    };
    const absl::StatusOr<planner::Plan> plan =
        is_deleted ? planner::Plan() : kind_.MakePlan(parent, observed_, now_);
    RETURN_IF_ERROR(first_error_);
    const planner::HealthStatus health_status =
        plan.ok() ? plan->health_status
                  : planner::HealthStatus{planner::Health::kInvalid,
                                          std::string(plan.status().message())};
    if (IsRejected(health_status.health))
      diff_.render_error = health_status.message;
    if (plan.ok()) CompareWithPlan(*plan);
    return first_error_;
  }

 private:
  std::vector<planner::LiveChildPointer> ListChildren(const ApiType& type) {
    std::vector<planner::LiveChildPointer> children;
    const auto add_child = [&](const Json& json) {
      auto child = std::make_shared<const planner::LiveChild>(
          planner::ProjectChild(type, json));
      if (child->controller.uid != cr_.uid) return;
      comparable_json_by_child_[{type, child->name}] =
          PrintJson(ExtractComparableFields(json));
      children.push_back(std::move(child));
    };
    const std::string label_selector =
        absl::StrCat(planner::GetChildLabelKey(type), "=",
                     ConvertNameToLabelValue(cr_.name));
    first_error_.Update(
        client_.List({type, ns_, label_selector}, add_child).status());
    return children;
  }

  std::vector<ObjectPointer> QueryObjects(const planner::ObjectQuery& query) {
    const planner::InformerSpec& informer_spec = *query.informer_spec;
    const auto [cache_entry, is_new] =
        object_cache_.try_emplace(&informer_spec);
    std::multimap<planner::ObjectQuery, ObjectPointer>& objects =
        cache_entry->second;
    if (is_new) {
      const absl::Status status =
          client_
              .List({informer_spec.type, ns_,
                     std::string(informer_spec.label_selector),
                     std::string(informer_spec.field_selector)},
                    [&](const Json& json) {
                      const ObjectPointer object = informer_spec.project(json);
                      objects.emplace(planner::ObjectQuery{&informer_spec,
                                                           object->name, ""},
                                      object);
                      for (const std::string& index_key : object->index_keys)
                        objects.emplace(
                            planner::ObjectQuery{&informer_spec, "", index_key},
                            object);
                    })
              .status();
      if (!informer_spec.optional || !absl::IsNotFound(status))
        first_error_.Update(status);
    }
    std::vector<ObjectPointer> matches;
    for (auto [it, end] = objects.equal_range(query); it != end; ++it)
      matches.push_back(it->second);
    return matches;
  }

  kube::ApiRequest BuildDryRunRequest(const planner::ChildWrite& write) const {
    const Child& child = *write.child;
    const planner::ChildSyncState& sync_state = write.sync_state;
    if (sync_state.live == nullptr)
      return kube::MakeDryRunRequest(
          kube::MakeCreateRequest(child.id.type, child.render()));
    Json object = BuildChildObject(child, sync_state,
                                   observed_.autoscaled.contains(child.id),
                                   kind_.type(), cr_);
    // A concurrent status update must not fail the dry run with a conflict.
    object["metadata"].erase("resourceVersion");
    return kube::MakeDryRunRequest(
        kube::MakeUpdateRequest(child.id.type, object));
  }

  void CompareWithPlan(const planner::Plan& plan) {
    const planner::Changes changes = ComputeVisibleChanges(plan, observed_);
    for (const planner::ChildDeletion& deletion : changes.deletions)
      RecordChildOutcome(deletion.id, ResourceChange::kDeleted, diff_);
    size_t sent_count = 0;
    client_.SendMany(
        [&]() -> std::optional<kube::ApiRequest> {
          if (sent_count == changes.writes.size() || !first_error_.ok())
            return std::nullopt;
          kube::ApiRequest request =
              BuildDryRunRequest(changes.writes[sent_count]);
          request.request_id = sent_count++;
          return request;
        },
        [&](size_t request_id,
            const absl::StatusOr<kube::ApiResponse>& response) {
          HandleDryRunResponse(changes.writes[request_id].child->id, response);
        });
  }

  void HandleDryRunResponse(const ChildId& id,
                            const absl::StatusOr<kube::ApiResponse>& response) {
    const auto live_child = comparable_json_by_child_.find(id);
    if (!response.ok() && !kube::IsDefiniteFailure(response.status())) {
      first_error_.Update(response.status());
    } else if (response.ok() && live_child != comparable_json_by_child_.end()) {
      RecordChildUpdate(id, ParseJsonOrNull(live_child->second),
                        ExtractComparableFields(response->body), diff_);
    } else {
      RecordChildOutcome(id,
                         live_child == comparable_json_by_child_.end()
                             ? ResourceChange::kCreated
                             : ResourceChange::kConfigured,
                         diff_, response.status().message());
    }
  }

  kube::Client& client_;
  const planner::Kind& kind_;
  const planner::Kind* const other_variant_kind_;
  ResourceDiff& diff_;
  const std::string ns_;
  const absl::Time now_;
  Object cr_;
  planner::ObservedState observed_;
  std::map<ChildId, std::string> comparable_json_by_child_;
  std::map<const planner::InformerSpec*,
           std::multimap<planner::ObjectQuery, ObjectPointer>>
      object_cache_;
  absl::Status first_error_;
};

planner::Plan MakeOfflinePlan(const Key& key, const Json& body,
                              const planner::ObservedState& observed,
                              absl::Time now) {
  if (body.is_null()) return {};
  return GetKind(key)
      .MakePlan({key.ns, key.name, GetValueAt(body, {"spec"})}, observed, now)
      .value_or(planner::Plan());
}

// Compares the children of `body` with those that applying `stored` would
// produce.
void CompareWithStoredBody(const Json& stored, const Json& body, absl::Time now,
                           ResourceDiff& diff) {
  planner::ObservedState observed = {.preview = true};
  const planner::Plan stored_plan =
      MakeOfflinePlan(diff.key, stored, observed, now);
  std::map<ChildId, const Child*> stored_children;
  for (const Child& child : stored_plan.children) {
    if (child.management_policy != Child::kManaged) continue;
    auto live = std::make_shared<planner::LiveChild>();
    live->projection.digest = child.digest;
    if (child.id.type == kServices)
      live->labels = GetStringMapAt(child.render(), {"metadata", "labels"});
    if (child.id.type == kDeployments)
      live->projection.selector =
          PrintJson(GetValueAt(child.render(), {"spec", "selector"}));
    observed.children.emplace(child.id, std::move(live));
    stored_children.emplace(child.id, &child);
  }
  const planner::Plan plan = MakeOfflinePlan(diff.key, body, observed, now);
  const planner::Changes changes = ComputeVisibleChanges(plan, observed);
  for (const auto& [child, sync_state] : changes.writes) {
    if (sync_state.live == nullptr) {
      RecordChildOutcome(child->id, ResourceChange::kCreated, diff);
    } else {
      RecordChildUpdate(
          child->id,
          ExtractComparableFields(stored_children.at(child->id)->render()),
          ExtractComparableFields(child->render()), diff);
    }
  }
  for (const planner::ChildDeletion& deletion : changes.deletions)
    RecordChildOutcome(deletion.id, ResourceChange::kDeleted, diff);
}

// Fills `diff` for replacing the body `stored` with `body`. Either may be null.
absl::Status CompareBodies(const ServiceContext& context, const Json& stored,
                           const Json& body, bool use_cluster,
                           ResourceDiff& diff) {
  const planner::Kind& kind = GetKind(diff.key);
  if (stored.is_null() || body.is_null()) {
    diff.outcome =
        stored.is_null() ? ResourceChange::kCreated : ResourceChange::kDeleted;
  } else if (body != stored) {
    diff.outcome = ResourceChange::kConfigured;
    diff.changes = TruncateChanges(
        ComputeFieldChanges(planner::MakeManifest(kind, "", "", stored),
                            planner::MakeManifest(kind, "", "", body)),
        kMaxChangesPerResource);
  }
  diff.compared_with_cluster = use_cluster && context.cluster != nullptr;
  if (!diff.compared_with_cluster) {
    CompareWithStoredBody(stored, body, context.Now(), diff);
  } else if (const absl::Status status = LiveDiff(context, kind, diff)
                                             .Run({diff.key.ns, diff.key.name,
                                                   GetValueAt(body, {"spec"})},
                                                  body.is_null());
             !status.ok()) {
    return WrapClusterError("cannot compare with the cluster", status);
  }
  for (auto& [child_diff, names] : diff.child_diffs) std::ranges::sort(names);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ResourceDiff> DiffDryRun(const ServiceContext& context,
                                        const ResourceChange& change,
                                        bool use_cluster) {
  ASSIGN_OR_RETURN(const std::optional<storage::Resource> resource,
                   context.store.Get(change.key));
  const Json stored =
      resource.has_value() ? ParseJsonOrNull(resource->latest.body) : Json();
  if (ResourceDiff diff = {change.key};
      use_cluster &&
      change.progress.reason != sync_error_reason::kUnreachable &&
      CompareBodies(context, stored, change.dry_run_body, /*use_cluster=*/true,
                    diff)
          .ok())
    return diff;
  ResourceDiff diff = {change.key};
  RETURN_IF_ERROR(CompareBodies(context, stored, change.dry_run_body,
                                /*use_cluster=*/false, diff));
  return diff;
}

absl::StatusOr<ResourceDiff> DiffManifest(
    const ServiceContext& context, const planner::AdmittedManifest& manifest,
    bool prune) {
  const planner::Kind& kind = *manifest.kind;
  ResourceDiff diff = {{kind.name(), manifest.ns, manifest.name}};
  RETURN_IF_ERROR(context.scope.CheckContains(diff.key));
  context.write_backend.WaitForReplication(context, diff.key);
  ASSIGN_OR_RETURN(const std::optional<storage::Resource> resource,
                   context.store.Get(diff.key));
  const Json stored =
      resource.has_value() ? ParseJsonOrNull(resource->latest.body) : Json();
  ASSIGN_OR_RETURN(const Json body,
                   ComputeAppliedBody(manifest, stored, prune, diff.retained));
  const std::string serialized_body = PrintJson(body);
  RETURN_IF_ERROR(planner::CheckBodyLimits(body, serialized_body));
  RETURN_IF_ERROR(planner::CheckStoredSize(
      serialized_body,
      resource.has_value() ? std::string_view(resource->latest.body) : ""));
  RETURN_IF_ERROR(
      CompareBodies(context, stored, body, /*use_cluster=*/true, diff));
  return diff;
}

}  // namespace mutant::service
