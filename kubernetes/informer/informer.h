#ifndef KUBERNETES_INFORMER_INFORMER_H_
#define KUBERNETES_INFORMER_INFORMER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "kubernetes/api/object.h"
#include "kubernetes/client/client.h"
#include "manifest/json/json.h"

namespace mutant::kube {

// Caches the objects that match a ResourceSelector, using list and watch on a
// dedicated thread. Thread-safe. Shut down the Client before destroying this
// object.
//
// Write responses are cached immediately, and events older than the cached
// object are ignored, so a lagging watch never reverts a write in the cache.
class Informer {
 public:
  struct Callbacks {
    // Converts an API object to the fields that are cached.
    std::function<ObjectPointer(const Json&)> transform;
    // Called for each change from a watch or list. `old_object` is null for an
    // add, and `new_object` is null for a delete.
    std::function<void(const Object* old_object, const Object* new_object)>
        on_change;
    // Called when state() has changed.
    std::function<void()> on_state_change;
  };

  Informer(Client& client, ResourceSelector selector, Callbacks callbacks)
      : client_(client),
        selector_(std::move(selector)),
        callbacks_(std::move(callbacks)) {}

  void Start();

  // OK while the cache is synced and watching, otherwise the list or watch
  // error. nullopt until the first list attempt has finished.
  std::optional<absl::Status> state() const;

  // The resourceVersion of the latest list or watch event.
  int64_t last_resource_version() const;

  // Returns null if the object is not cached or is assumed deleted.
  ObjectPointer Get(const std::string& ns, const std::string& name) const;
  std::vector<ObjectPointer> ListByIndex(const std::string& ns,
                                         const std::string& index) const;
  std::vector<ObjectPointer> List() const;

  // Caches an object from an API response, unless the cache is newer, and
  // returns its transformed form. Does not call `on_change`. The object must
  // match the selector, or no watch event will ever remove it.
  ObjectPointer AssumeUpdated(const Json& json);
  // Hides an object that the caller deleted or found to be absent, without
  // waiting for the watch event.
  void AssumeDeleted(const Object& object);

 private:
  using NamespacedName = std::pair<std::string, std::string>;
  struct CacheEntry {
    ObjectPointer object;
    // Set by AssumeDeleted, until the watch confirms the deletion.
    bool assumed_deleted = false;
    // The value of `list_count_` when AssumeUpdated stored the object.
    int64_t assumed_at_list_count = -1;
  };
  using ObjectChange = std::pair<ObjectPointer, ObjectPointer>;

  void Run(const std::stop_token& stop_token);
  absl::Status Relist();
  absl::Status RunWatch(const std::stop_token& stop_token);
  void HandleWatchEvent(std::string_view type, const Json& json);
  void SetState(const absl::Status& state);
  // Inserts or replaces an entry, or removes it if `object` is null.
  ObjectChange ReplaceEntry(const NamespacedName& name, ObjectPointer object)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Client& client_;
  const ResourceSelector selector_;
  const Callbacks callbacks_;

  mutable absl::Mutex mutex_;
  std::optional<absl::Status> state_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<NamespacedName, CacheEntry> entries_
      ABSL_GUARDED_BY(mutex_);
  // Maps (namespace, index value) to object names.
  absl::flat_hash_map<NamespacedName, std::set<std::string>> index_
      ABSL_GUARDED_BY(mutex_);
  int64_t last_resource_version_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t list_count_ ABSL_GUARDED_BY(mutex_) = 0;

  std::jthread thread_;
};

}  // namespace mutant::kube

#endif  // KUBERNETES_INFORMER_INFORMER_H_
