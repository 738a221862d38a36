// The input and output of Kind::MakePlan.

#ifndef SERVER_PLANNER_PLAN_H_
#define SERVER_PLANNER_PLAN_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/planner/child.h"
#include "server/planner/effects.h"
#include "server/planner/health.h"

namespace mutant::planner {

// The resource being planned, as read from its custom resource.
struct ParentResource {
  std::string ns;
  std::string name;
  Json spec;
  // `uid` and `status` are empty in a preview of a resource that does not
  // exist.
  std::string uid = {};
  Json status = {};
  // Git owns the variants, so a SpecUpdate that changes them would be rejected.
  bool variants_from_git = false;
};

struct Plan {
  // Objects that the parent controls are pruned unless they are listed here.
  std::vector<Child> children = {};
  std::vector<ObjectPatch> patches = {};
  std::vector<SpecUpdate> spec_updates = {};
  std::vector<AsyncTask> async_tasks = {};
  // The kind-specific status fields. Conditions and `message` are derived from
  // `health_status`.
  Json status = Json::object();
  HealthStatus health_status = {};
  std::vector<std::string> warnings = {};
  // Do not update the custom resource's status. This plan's status is reported
  // only in the store and in Events.
  bool skip_status_update = false;
  // Label selectors of the Pods to list for ObservedState::pods_by_revision.
  std::vector<std::string> pod_selectors = {};
  // If set, those Pods are listed without backoff, and once at this time.
  std::optional<absl::Time> pod_list_deadline = {};
  // When to reconcile again, even if nothing changes.
  absl::Time requeue_time = absl::InfiniteFuture();

  void RequeueAt(absl::Time time) {
    requeue_time = std::min(requeue_time, time);
  }
  // Adds `child` and merges its health into `health_status`.
  void AddChild(Child child, const ObservedState& observed) {
    health_status.MergeWorst(AssessHealthWithChildId(
        children.emplace_back(std::move(child)), observed));
  }
  // Adds the Secret that holds the parent's token, and sets status.secret once
  // it exists.
  void AddTokenSecret(const ParentResource& parent, const std::string& name,
                      const ObservedState& observed);
  // Adds every observed child as kRetain, so that none is written or pruned.
  void RetainAllChildren(const ObservedState& observed) {
    for (const auto& [id, object] : observed.children)
      children.push_back({id, Child::kRetain});
  }
};

// Returns an object in the parent's namespace with only apiVersion, kind and
// metadata.
Json MakeObject(const ApiType& type, const ParentResource& parent,
                std::string_view name, const StringMap& labels = {});

// Returns a Child that renders `object` with the label that its informer
// selects.
Child MakeChild(const ApiType& type, const ParentResource& parent, Json object,
                Child::ManagementPolicy management_policy = Child::kManaged);

// Returns a kCreateOnly ControllerRevision that stores `data`, which the
// projection returns as `revision_record`. The data of a ControllerRevision is
// immutable, so each `id` has a distinct name.
Child MakeRecord(const ParentResource& parent, std::string_view record_type,
                 std::string_view id, int64_t revision_number,
                 std::string data);

// Returns a kCreateOnly Secret with a random `token`.
Child MakeTokenSecret(const ParentResource& parent, const std::string& name);

// Returns 32 random bytes, hex-encoded.
std::string GenerateToken();

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_PLAN_H_
