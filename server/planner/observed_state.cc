#include "server/planner/observed_state.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/functional/function_ref.h"
#include "server/planner/projection/child_projection.h"

namespace mutant::planner {
namespace {

ChildSyncState::State ClassifyChild(const Child& child, std::string_view digest,
                                    const LiveChild* live) {
  if (live == nullptr) return ChildSyncState::kMissing;
  if (live->terminating) return ChildSyncState::kTerminating;
  if (child.management_policy != Child::kManaged)
    return ChildSyncState::kInSync;
  const auto& projection = live->projection;
  if (projection.digest != digest) return ChildSyncState::kOutdated;
  return projection.drifted ? ChildSyncState::kDrifted
                            : ChildSyncState::kInSync;
}

}  // namespace

const LiveChild* ObservedState::FindChild(const ChildId& id) const {
  const auto it = children.find(id);
  return it == children.end() ? nullptr : it->second.get();
}

const RevisionPods& ObservedState::GetPods(
    const WorkloadRollout& rollout) const {
  static const absl::NoDestructor<RevisionPods> kNoPods;
  const auto it = pods_by_revision.find(rollout.revision_key);
  return it == pods_by_revision.end() ? *kNoPods : it->second;
}

ObservedState BuildObservedState(
    const std::vector<ApiType>& child_types,
    absl::FunctionRef<std::vector<LiveChildPointer>(const ApiType&)>
        list_children,
    absl::FunctionRef<bool(const std::string&)> has_autoscaler) {
  ObservedState observed;
  for (const ApiType& type : child_types) {
    for (LiveChildPointer& child : list_children(type)) {
      ChildId id = {type, child->name};
      if (type == kDeployments &&
          has_autoscaler(MakeAutoscalerIndexKey(type.kind, id.name)))
        observed.autoscaled.insert(id);
      observed.children.emplace(std::move(id), std::move(child));
    }
  }
  return observed;
}

ChildSyncState ComputeSyncState(const Child& child,
                                const ObservedState& observed) {
  const LiveChild* live = observed.FindChild(child.id);
  std::string digest = observed.autoscaled.contains(child.id)
                           ? child.digest + "+autoscaled"
                           : child.digest;
  const ChildSyncState::State state = ClassifyChild(child, digest, live);
  const auto apply_error = observed.apply_errors.find(child.id);
  const bool has_apply_error = state != ChildSyncState::kInSync &&
                               apply_error != observed.apply_errors.end() &&
                               apply_error->second.digest == digest;
  return {.state = state,
          .paused = observed.paused ||
                    (live != nullptr && IsPaused(live->annotations)),
          .digest = std::move(digest),
          .apply_error = has_apply_error ? &apply_error->second : nullptr,
          .live = live};
}

}  // namespace mutant::planner
