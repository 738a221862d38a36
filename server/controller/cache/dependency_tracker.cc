
#include "server/controller/cache/dependency_tracker.h"

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/hash/hash.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "manifest/json/json.h"

namespace mutant::controller {

kube::Informer& DependencyTracker::GetOrStartInformer(
    const planner::InformerSpec& informer_spec) {
  const absl::MutexLock lock(mutex_);
  std::unique_ptr<kube::Informer>& informer = informers_[&informer_spec];
  if (informer == nullptr) {
    const auto on_change = [this](const Object* old_object,
                                  const Object* new_object) {
      EnqueueDependents(old_object);
      EnqueueDependents(new_object);
    };
    informer = std::make_unique<kube::Informer>(
        client_,
        kube::ResourceSelector{informer_spec.type, ns_,
                               std::string(informer_spec.label_selector),
                               std::string(informer_spec.field_selector)},
        kube::Informer::Callbacks{informer_spec.project, on_change,
                                  on_state_change_});
    informer->Start();
  }
  return *informer;
}

std::optional<absl::StatusOr<std::vector<ObjectPointer>>>
DependencyTracker::LookUpObjects(const service::Key& dependent,
                                 const planner::ObjectQuery& query) {
  {
    const absl::MutexLock lock(mutex_);
    dependents_[absl::HashOf(dependent.ns, query.name, query.index_key)].insert(
        dependent);
  }
  const kube::Informer& informer = GetOrStartInformer(*query.informer_spec);
  const std::optional<absl::Status> state = informer.state();
  if (!state.has_value()) return std::nullopt;
  if (query.informer_spec->optional && absl::IsNotFound(*state))
    return std::vector<ObjectPointer>();
  if (!state->ok()) return *state;
  if (query.name.empty())
    return informer.ListByIndex(dependent.ns, query.index_key);
  std::vector<ObjectPointer> objects = {informer.Get(dependent.ns, query.name)};
  std::erase(objects, nullptr);
  return objects;
}

void DependencyTracker::AssumeUpdated(
    const planner::InformerSpec& informer_spec, const Json& json) {
  EnqueueDependents(
      GetOrStartInformer(informer_spec).AssumeUpdated(json).get());
}

void DependencyTracker::EnqueueDependents(const Object* object) {
  if (object == nullptr) return;
  std::set<service::Key> keys;
  {
    const absl::MutexLock lock(mutex_);
    const auto extract_dependents =
        [&](const std::string& name,
            const std::string& index) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
          if (auto entry =
                  dependents_.extract(absl::HashOf(object->ns, name, index)))
            keys.merge(entry.mapped());
        };
    extract_dependents(object->name, "");
    for (const std::string& index : object->index_keys)
      extract_dependents("", index);
  }
  for (const service::Key& key : keys) enqueue_(key);
}

void DependencyTracker::ClearDependents() {
  const absl::MutexLock lock(mutex_);
  dependents_.clear();
}

}  // namespace mutant::controller
