#ifndef STORAGE_STORE_H_
#define STORAGE_STORE_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/files.h"
#include "storage/records.h"
#include "storage/snapshot.h"
#include "storage/transaction.h"

namespace mutant::storage {

enum class Durability {
  // OK means that the write survives power loss.
  kDurable,
  // For data that can be recomputed. The write survives a process crash, but
  // not necessarily power loss.
  kNoFsync,
};

// The SQLite database in a data directory. Thread-safe.
//
// Concurrent writes are group-committed with one fsync. Readers use separate
// connections and never block on a writer.
class Store {
 public:
  // Creates `directory` with mode 0700 if it is missing.
  // FAILED_PRECONDITION: another process has locked it, or the database is not
  // a store with a supported schema version. DATA_LOSS: the database is
  // corrupt. Neither modifies the database.
  static absl::StatusOr<std::unique_ptr<Store>> Open(
      const std::string& directory);
  ~Store();

  // A random identifier of this store. Stable across restarts.
  const std::string& id() const { return id_; }

  // Runs `read` on the calling thread, in a read transaction. Blocks while all
  // reader connections are in use.
  absl::Status Read(absl::FunctionRef<void(const Snapshot&)> read);
  absl::StatusOr<std::optional<Resource>> Get(const Key& key);

  // Returns a consistent copy as an unlinked file. Does not block writes.
  absl::StatusOr<FileDescriptor> CreateBackup();
  // Returns the combined size of the database and its write-ahead log.
  int64_t GetDiskUsageBytes() const;

  // Runs `write`, possibly on another caller's thread, and commits its changes
  // atomically. If `write` or the commit fails, nothing is written. `write`
  // must not block or call the Store. If it throws, nothing is written and the
  // exception is rethrown on the calling thread.
  // RESOURCE_EXHAUSTED: the disk is full. UNAVAILABLE: an I/O error.
  absl::Status Write(Durability durability,
                     absl::FunctionRef<absl::Status(Transaction&)> write);

  // Until the Subscription is destroyed, `notify` is called after each commit,
  // once per change to a key that matches `filter`. It runs on the committing
  // thread, and must not block or call the Store.
  class Subscription {
   public:
    Subscription(Store& store, Key filter,
                 std::function<void(const ChangeEvent&)> notify);
    Subscription(const Subscription&) = delete;
    ~Subscription();

   private:
    friend class Store;
    Store& store_;
    const Key filter_;
    const std::function<void(const ChangeEvent&)> notify_;
  };

 private:
  struct PendingWrite;

  Store();
  absl::StatusOr<std::unique_ptr<Connection>> AcquireReader();
  // Must not throw, because every queued write waits for it to return.
  void CommitBatch(const std::vector<PendingWrite*>& batch) noexcept;
  void PublishEvents(const std::vector<ChangeEvent>& events);

  FileDescriptor lock_;
  std::string path_;
  std::string id_;
  std::string epoch_;

  // Used only by the thread whose write is first in `queue_`.
  std::unique_ptr<Connection> writer_;
  Durability writer_durability_ = Durability::kDurable;
  int64_t sequence_ = 0;

  absl::Mutex backup_mutex_;

  absl::Mutex queue_mutex_;
  std::deque<PendingWrite*> queue_ ABSL_GUARDED_BY(queue_mutex_);

  absl::Mutex readers_mutex_;
  std::vector<std::unique_ptr<Connection>> idle_readers_
      ABSL_GUARDED_BY(readers_mutex_);
  int active_reader_count_ ABSL_GUARDED_BY(readers_mutex_) = 0;

  absl::Mutex subscriptions_mutex_;
  absl::flat_hash_set<const Subscription*> subscriptions_
      ABSL_GUARDED_BY(subscriptions_mutex_);
};

}  // namespace mutant::storage

#endif  // STORAGE_STORE_H_
