// The observed cluster state, and its comparison with a desired child.

#ifndef SERVER_PLANNER_OBSERVED_STATE_H_
#define SERVER_PLANNER_OBSERVED_STATE_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "server/planner/child.h"
#include "server/planner/effects.h"
#include "server/planner/projection/child_projection.h"
#include "server/planner/projection/informer_spec.h"
#include "server/planner/projection/pod_diagnosis.h"

namespace mutant::planner {

struct ObservedState {
  // The objects that the parent controls.
  std::map<ChildId, LiveChildPointer> children = {};
  // The children that a HorizontalPodAutoscaler targets.
  std::set<ChildId> autoscaled = {};
  std::map<ChildId, ApplyError> apply_errors = {};
  // The Pods that match the previous plan's `pod_selectors`, as of
  // `pod_list_time`, by WorkloadRollout::revision_key.
  std::map<std::string, RevisionPods> pods_by_revision = {};
  absl::Time pod_list_time = absl::InfinitePast();
  // Why the latest attempt to list those Pods failed, or empty.
  std::string pod_list_error = {};
  // The parent resource has kPausedAnnotation.
  bool paused = false;
  // The plan is displayed but not applied, and should describe the final state.
  bool preview = false;
  // A user has applied the resource again since the previous plan.
  bool retry_requested = false;
  // The results of the previous plan's `async_tasks`, by ID.
  std::map<std::string, TaskResult> task_results = {};
  // If a resource of another kind with variants has the parent's name, its
  // Deployments.
  std::optional<std::vector<LiveChildPointer>> namesake_deployments = {};
  // Visits the parent's stored specs, newest first, until the visitor returns
  // false. May be null.
  std::function<void(absl::FunctionRef<bool(const Json& spec)>)> scan_history =
      {};
  // Null without a cluster. Each query registers a dependency: a change to its
  // result requeues the parent.
  std::function<std::vector<ObjectPointer>(const ObjectQuery&)> query_objects =
      {};

  // Null if the object does not exist or the parent does not control it.
  const LiveChild* FindChild(const ChildId& id) const;
  // Returns the Pods of the workload's current pod template, or an empty
  // result.
  const RevisionPods& GetPods(const WorkloadRollout& rollout) const;

  // Null if the object does not exist or there is no cluster.
  template <typename T>
  std::shared_ptr<const T> GetObject(const TypedInformerSpec<T>& informer_spec,
                                     std::string name) const {
    if (query_objects == nullptr || name.empty()) return nullptr;
    const std::vector<ObjectPointer> objects =
        query_objects({&informer_spec, std::move(name), ""});
    return objects.empty() ? nullptr
                           : std::static_pointer_cast<const T>(objects.front());
  }
  // Sorted by name.
  template <typename T>
  std::vector<std::shared_ptr<const T>> ListObjectsByIndex(
      const TypedInformerSpec<T>& informer_spec, std::string index_key) const {
    if (query_objects == nullptr) return {};
    return DowncastObjects<T>(
        query_objects({&informer_spec, "", std::move(index_key)}));
  }
};

// Returns a state with `children` and `autoscaled` set. `list_children` returns
// the objects of one type that the parent controls. `has_autoscaler` receives a
// key from MakeAutoscalerIndexKey.
ObservedState BuildObservedState(
    const std::vector<ApiType>& child_types,
    absl::FunctionRef<std::vector<LiveChildPointer>(const ApiType&)>
        list_children,
    absl::FunctionRef<bool(const std::string& index_key)> has_autoscaler);

// How a live child compares with its desired state.
struct ChildSyncState {
  enum State { kInSync, kMissing, kOutdated, kDrifted, kTerminating };

  State state;
  // The child or its parent has kPausedAnnotation, so it must not be written.
  bool paused;
  // The value for AppliedState::digest: Child::digest, with a suffix if an
  // autoscaler owns `replicas`.
  std::string digest;
  // Null unless a write with this `digest` has failed.
  const ApplyError* apply_error;
  const LiveChild* live;
};

// The result points into `observed`, which must outlive it.
ChildSyncState ComputeSyncState(const Child& child,
                                const ObservedState& observed);

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_OBSERVED_STATE_H_
