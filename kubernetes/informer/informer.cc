#include "kubernetes/informer/informer.h"

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/backoff.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "base/stop_signals.h"
#include "manifest/json/json.h"

namespace mutant::kube {

void Informer::Start() {
  thread_ = std::jthread(
      [this](const std::stop_token& stop_token) { Run(stop_token); });
}

void Informer::Run(const std::stop_token& stop_token) {
  Backoff backoff(absl::Milliseconds(100), absl::Seconds(5));
  bool watch_failed = false;
  do {
    absl::Status status = Relist();
    const absl::Time list_time = client_.clock().TimeNow();
    const bool list_succeeded = status.ok();
    if (list_succeeded) {
      SetState(status);
      status = RunWatch(stop_token);
    }
    if (absl::IsCancelled(status)) return;
    if (client_.clock().TimeNow() - list_time > absl::Seconds(10)) {
      backoff.Reset();
      watch_failed = false;
    }
    // A single watch failure is routine and is not reported: the next list
    // shows whether the error persists.
    if (!absl::IsOutOfRange(status) && (!list_succeeded || watch_failed))
      SetState(status);
    watch_failed = list_succeeded;
  } while (
      SleepUnlessStopped(backoff.GetNextDelay(), stop_token, client_.clock()));
}

absl::Status Informer::Relist() {
  {
    const absl::MutexLock lock(mutex_);
    ++list_count_;
  }
  absl::flat_hash_map<NamespacedName, ObjectPointer> listed_objects;
  ASSIGN_OR_RETURN(
      const int64_t version, client_.List(selector_, [&](const Json& json) {
        ObjectPointer object = callbacks_.transform(json);
        listed_objects[NamespacedName(object->ns, object->name)] = object;
      }));

  std::vector<ObjectChange> changes;
  {
    const absl::MutexLock lock(mutex_);
    last_resource_version_ = version;
    for (const auto& [name, entry] : entries_) {
      ObjectPointer& listed_object =
          listed_objects[name];  // Null if the object was deleted.
      const bool newer_than_list = entry.assumed_at_list_count == list_count_ &&
                                   entry.object->resource_version > version;
      const bool is_unchanged =
          listed_object != nullptr && listed_object->uid == entry.object->uid &&
          listed_object->resource_version == entry.object->resource_version;
      if (newer_than_list || (is_unchanged && !entry.assumed_deleted))
        listed_objects.erase(name);
    }
    for (auto& [name, object] : listed_objects)
      changes.push_back(ReplaceEntry(name, std::move(object)));
  }
  for (const auto& [old_object, new_object] : changes)
    callbacks_.on_change(old_object.get(), new_object.get());
  return absl::OkStatus();
}

absl::Status Informer::RunWatch(const std::stop_token& stop_token) {
  Backoff backoff(absl::Milliseconds(50), absl::Seconds(5));
  while (true) {
    const int64_t start_version = last_resource_version();
    const absl::Time start_time = client_.clock().TimeNow();
    RETURN_IF_ERROR(client_.Watch(selector_, start_version,
                                  [&](std::string_view type, const Json& json) {
                                    HandleWatchEvent(type, json);
                                  }));
    if (last_resource_version() != start_version ||
        client_.clock().TimeNow() - start_time > absl::Seconds(5)) {
      backoff.Reset();
    } else if (!SleepUnlessStopped(backoff.GetNextDelay(), stop_token,
                                   client_.clock())) {
      return absl::CancelledError("shutting down");
    }
  }
}

void Informer::HandleWatchEvent(std::string_view type, const Json& json) {
  const int64_t version = GetResourceVersion(json);
  const NamespacedName name = {GetStringAt(json, {"metadata", "namespace"}),
                               GetStringAt(json, {"metadata", "name"})};
  ObjectChange change;
  {
    const absl::MutexLock lock(mutex_);
    last_resource_version_ = version;
    const auto it = entries_.find(name);
    const bool is_cached = it != entries_.end();
    if (type == "BOOKMARK" ||
        (is_cached && it->second.object->resource_version > version))
      return;
    if (type == "DELETED") {
      if (!is_cached) return;
      change = ReplaceEntry(name, nullptr);
    } else {
      if (is_cached && it->second.object->resource_version == version) return;
      ObjectPointer object = callbacks_.transform(json);
      // The event precedes the deletion that AssumeDeleted recorded.
      if (is_cached && it->second.assumed_deleted &&
          it->second.object->uid == object->uid && !object->terminating)
        return;
      change = ReplaceEntry(name, std::move(object));
    }
  }
  callbacks_.on_change(change.first.get(), change.second.get());
}

Informer::ObjectChange Informer::ReplaceEntry(const NamespacedName& name,
                                              ObjectPointer object) {
  ObjectChange change = {nullptr, object};
  if (const auto old_entry = entries_.extract(name)) {
    change.first = old_entry.mapped().object;
    for (const std::string& index : change.first->index_keys) {
      const auto names = index_.find(NamespacedName(name.first, index));
      names->second.erase(name.second);
      if (names->second.empty()) index_.erase(names);
    }
  }
  if (object != nullptr) {
    for (const std::string& index : object->index_keys)
      index_[NamespacedName(name.first, index)].insert(name.second);
    entries_[name] = {std::move(object)};
  }
  return change;
}

void Informer::SetState(const absl::Status& state) {
  {
    const absl::MutexLock lock(mutex_);
    if (std::exchange(state_, state) == state) return;
  }
  if (state.ok()) {
    LogInfo("watching",
            {{"resource", selector_.type.plural}, {"namespace", selector_.ns}});
  } else {
    LogWarning("cannot watch", {{"resource", selector_.type.plural},
                                {"namespace", selector_.ns},
                                {"error", state.message()}});
  }
  callbacks_.on_state_change();
}

std::optional<absl::Status> Informer::state() const {
  const absl::MutexLock lock(mutex_);
  return state_;
}

int64_t Informer::last_resource_version() const {
  const absl::MutexLock lock(mutex_);
  return last_resource_version_;
}

ObjectPointer Informer::Get(const std::string& ns,
                            const std::string& name) const {
  const absl::MutexLock lock(mutex_);
  const auto it = entries_.find(NamespacedName(ns, name));
  return it == entries_.end() || it->second.assumed_deleted ? nullptr
                                                            : it->second.object;
}

std::vector<ObjectPointer> Informer::ListByIndex(
    const std::string& ns, const std::string& index) const {
  const absl::MutexLock lock(mutex_);
  std::vector<ObjectPointer> objects;
  const auto names = index_.find(NamespacedName(ns, index));
  if (names == index_.end()) return objects;
  for (const std::string& name : names->second) {
    const CacheEntry& entry = entries_.at(NamespacedName(ns, name));
    if (!entry.assumed_deleted) objects.push_back(entry.object);
  }
  return objects;
}

std::vector<ObjectPointer> Informer::List() const {
  const absl::MutexLock lock(mutex_);
  std::vector<ObjectPointer> objects;
  for (const auto& [name, entry] : entries_) {
    if (!entry.assumed_deleted) objects.push_back(entry.object);
  }
  return objects;
}

ObjectPointer Informer::AssumeUpdated(const Json& json) {
  ObjectPointer object = callbacks_.transform(json);
  const NamespacedName name = {object->ns, object->name};
  const absl::MutexLock lock(mutex_);
  const auto it = entries_.find(name);
  // If the watch has passed this version, it has already delivered this object
  // and possibly its deletion.
  if (object->resource_version > last_resource_version_ &&
      (it == entries_.end() ||
       it->second.object->resource_version < object->resource_version)) {
    ReplaceEntry(name, object);
    entries_[name].assumed_at_list_count = list_count_;
  }
  return object;
}

void Informer::AssumeDeleted(const Object& object) {
  const absl::MutexLock lock(mutex_);
  const auto it = entries_.find(NamespacedName(object.ns, object.name));
  if (it != entries_.end() && it->second.object->uid == object.uid &&
      it->second.object->resource_version <= object.resource_version) {
    it->second.assumed_deleted = true;
  }
}

}  // namespace mutant::kube
