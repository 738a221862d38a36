#ifndef KUBERNETES_WORK_QUEUE_WORK_QUEUE_H_
#define KUBERNETES_WORK_QUEUE_WORK_QUEUE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock_interface.h"
#include "absl/time/time.h"

namespace mutant::kube {

// A delaying work queue of keys, ordered by due time. A key is queued at most
// once and is never processed by two workers concurrently. `Key` must be
// copyable and ordered. Thread-safe.
template <typename Key>
class WorkQueue {
 public:
  // At most `max_concurrency` keys are processed at once. A key that has been
  // processing for 1 s no longer counts, so resources that are blocked on a
  // slow webhook do not delay the others.
  WorkQueue(int max_concurrency, absl::Clock& clock)
      : max_concurrency_(max_concurrency), clock_(clock) {}

  ~WorkQueue() { ShutDownAndJoin(); }

  // Calls `handler` for each due key. It returns the key's requeue time.
  // Worker threads are started on demand, up to `max_threads`.
  void StartWorkers(size_t max_threads,
                    std::function<absl::Time(const Key&)> handler);

  // If `key` is already queued, the earlier due time applies.
  void Add(const Key& key, absl::Time due_time);
  void Add(const Key& key) { Add(key, clock_.TimeNow()); }

  // Adds `key` after 20 ms, to coalesce bursts of events, or after its cooldown
  // if that is later, so that one busy resource cannot saturate a core.
  void AddDebounced(const Key& key);

  // Blocks until a key is due. Returns nullopt after ShutDown.
  std::optional<Key> Get();

  // Finishes processing a key that Get returned, and requeues it at
  // `requeue_time` unless that is InfiniteFuture.
  void Done(const Key& key, absl::Time requeue_time);

  // Returns the number of keys that are due and not being processed.
  int64_t GetDepth();

  void ShutDown();
  // Calls ShutDown and joins the threads of StartWorkers.
  void ShutDownAndJoin();

 private:
  static constexpr absl::Duration kSlowItemThreshold = absl::Seconds(1);
  static constexpr absl::Duration kDebounceDelay = absl::Milliseconds(20);
  static constexpr absl::Duration kMaxCooldown = absl::Seconds(1);

  struct Item {
    absl::Time due_time = absl::InfiniteFuture();
    bool processing = false;
    absl::Time start_time;
    // The cooldown is three times the last processing time, at most 1 s.
    absl::Time cooldown_end_time;
  };

  void ScheduleItem(const Key& key, Item& item, absl::Time due_time)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Time GetNextStartTime() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RunWorker();

  const int max_concurrency_;
  absl::Clock& clock_;
  absl::Mutex mutex_;
  // Leader/followers pattern: one idle worker waits for the next due time or
  // for `wake_leader_`, and the others block on `leader_mutex_`.
  bool wake_leader_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Mutex leader_mutex_;
  std::map<Key, Item> items_ ABSL_GUARDED_BY(mutex_);
  std::set<std::pair<absl::Time, Key>> waiting_ ABSL_GUARDED_BY(mutex_);
  std::multiset<absl::Time> active_start_times_ ABSL_GUARDED_BY(mutex_);
  bool shutting_down_ ABSL_GUARDED_BY(mutex_) = false;
  size_t max_threads_ = 0;
  std::function<absl::Time(const Key&)> handler_;
  std::vector<std::jthread> threads_ ABSL_GUARDED_BY(mutex_);
};

template <typename Key>
void WorkQueue<Key>::ScheduleItem(const Key& key, Item& item,
                                  absl::Time due_time) {
  if (due_time >= item.due_time) return;
  if (!item.processing) {
    waiting_.erase({item.due_time, key});
    const auto inserted = waiting_.emplace(due_time, key).first;
    if (inserted == waiting_.begin()) wake_leader_ = true;
  }
  item.due_time = due_time;
}

template <typename Key>
void WorkQueue<Key>::Add(const Key& key, absl::Time due_time) {
  const absl::MutexLock lock(mutex_);
  ScheduleItem(key, items_[key], due_time);
}

template <typename Key>
void WorkQueue<Key>::AddDebounced(const Key& key) {
  const absl::MutexLock lock(mutex_);
  Item& item = items_[key];
  ScheduleItem(
      key, item,
      std::max(clock_.TimeNow() + kDebounceDelay, item.cooldown_end_time));
}

template <typename Key>
absl::Time WorkQueue<Key>::GetNextStartTime() const {
  if (waiting_.empty()) return absl::InfiniteFuture();
  if (std::ssize(active_start_times_) < max_concurrency_)
    return waiting_.begin()->first;
  return std::max(waiting_.begin()->first,
                  *std::prev(active_start_times_.end(), max_concurrency_) +
                      kSlowItemThreshold);
}

template <typename Key>
std::optional<Key> WorkQueue<Key>::Get() {
  const absl::MutexLock leader_lock(leader_mutex_);
  const absl::MutexLock lock(mutex_);
  while (!shutting_down_ && GetNextStartTime() > clock_.TimeNow()) {
    wake_leader_ = false;
    clock_.AwaitWithDeadline(&mutex_, absl::Condition(&wake_leader_),
                             GetNextStartTime());
  }
  if (shutting_down_) return std::nullopt;
  Key key = std::move(waiting_.extract(waiting_.begin()).value().second);
  Item& item = items_[key];
  item = {.processing = true,
          .start_time = clock_.TimeNow(),
          .cooldown_end_time = {}};
  active_start_times_.insert(item.start_time);
  return key;
}

template <typename Key>
void WorkQueue<Key>::Done(const Key& key, absl::Time requeue_time) {
  const absl::MutexLock lock(mutex_);
  Item& item = items_[key];
  active_start_times_.erase(active_start_times_.find(item.start_time));
  const absl::Time now = clock_.TimeNow();
  item.processing = false;
  item.cooldown_end_time =
      now + std::min(3 * (now - item.start_time), kMaxCooldown);
  // Clamped to `now` for fairness: keys that became due during processing run
  // first.
  const absl::Time due_time = std::max(
      now, std::min(requeue_time,
                    std::exchange(item.due_time, absl::InfiniteFuture())));
  if (due_time == absl::InfiniteFuture()) {
    items_.erase(key);
  } else {
    ScheduleItem(key, item, due_time);
  }
  if (!waiting_.empty() &&
      std::ssize(active_start_times_) + 1 >= max_concurrency_)
    wake_leader_ = true;
}

template <typename Key>
int64_t WorkQueue<Key>::GetDepth() {
  const absl::MutexLock lock(mutex_);
  return std::ranges::distance(
      waiting_ | std::views::keys |
      std::views::take_while([now = clock_.TimeNow()](absl::Time due_time) {
        return due_time <= now;
      }));
}

template <typename Key>
void WorkQueue<Key>::ShutDown() {
  const absl::MutexLock lock(mutex_);
  shutting_down_ = true;
  wake_leader_ = true;
}

template <typename Key>
void WorkQueue<Key>::StartWorkers(
    size_t max_threads, std::function<absl::Time(const Key&)> handler) {
  const absl::MutexLock lock(mutex_);
  max_threads_ = max_threads;
  handler_ = std::move(handler);
  threads_.emplace_back([this] { RunWorker(); });
}

template <typename Key>
void WorkQueue<Key>::RunWorker() {
  while (const std::optional<Key> key = Get()) {
    // Keep one idle worker to wait for the next due time.
    if (const absl::MutexLock lock(mutex_);
        !shutting_down_ && active_start_times_.size() == threads_.size() &&
        threads_.size() < max_threads_)
      threads_.emplace_back([this] { RunWorker(); });
    Done(*key, handler_(*key));
  }
}

template <typename Key>
void WorkQueue<Key>::ShutDownAndJoin() {
  ShutDown();
  std::vector<std::jthread> threads;
  const absl::MutexLock lock(mutex_);
  threads.swap(threads_);
}

}  // namespace mutant::kube

#endif  // KUBERNETES_WORK_QUEUE_WORK_QUEUE_H_
