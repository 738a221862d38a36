#include "storage/store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "base/crypto.h"
#include "base/files.h"
#include "base/status_macros.h"
#include "storage/connection.h"
#include "storage/data_directory.h"
#include "storage/schema.h"

namespace mutant::storage {
namespace {

constexpr int kMaxReaders = 4;
constexpr size_t kMaxBatchSize = 256;

absl::StatusOr<std::unique_ptr<Connection>> OpenWriter(
    const std::string& path) {
  RETURN_IF_ERROR(CheckNoStaleWal(path));
  // SQLite creates the -wal and -shm files with the mode of the database file.
  if (!FileDescriptor(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600))
           .valid()) {
    return absl::ErrnoToStatus(errno, "cannot open the database");
  }
  {
    // A crash during the switch to WAL mode leaves a rollback journal, which
    // only a writable connection can recover.
    const bool has_journal = access((path + "-journal").c_str(), F_OK) == 0;
    ASSIGN_OR_RETURN(const std::unique_ptr<Connection> validation_connection,
                     Connection::Open(path, /*writable=*/has_journal));
    RETURN_IF_ERROR(ValidateDatabase(*validation_connection));
  }
  chmod(path.c_str(),
        0600);  // A restored file may have a more permissive mode.
  ASSIGN_OR_RETURN(std::unique_ptr<Connection> writer,
                   Connection::Open(path, /*writable=*/true));
  RETURN_IF_ERROR(MigrateSchema(*writer));
  writer->ExecuteScript(
      "PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY; PRAGMA "
      "secure_delete = OFF; PRAGMA "
      "journal_size_limit = 16777216");
  return writer;
}

}  // namespace

struct Store::PendingWrite {
  Durability durability;
  absl::FunctionRef<absl::Status(Transaction&)> write;
  absl::Status result = {};
  // What `write` threw, for its caller to rethrow.
  std::exception_ptr exception = nullptr;
  bool done = false;
  absl::CondVar condition = {};

  absl::Status GetResultOrRethrow() const {
    if (exception != nullptr) std::rethrow_exception(exception);
    return result;
  }
};

Store::Store() : epoch_(GenerateRandomHex(8)) {}
Store::~Store() = default;

absl::StatusOr<std::unique_ptr<Store>> Store::Open(
    const std::string& directory) {
  std::unique_ptr<Store> store(new Store);
  ASSIGN_OR_RETURN(store->lock_, LockDirectory(directory));
  store->path_ = GetStorePath(directory);
  auto writer = OpenWriter(store->path_);
  if (!writer.ok()) {
    return absl::Status(
        writer.status().code(),
        absl::StrCat(store->path_, ": ", writer.status().message()));
  }
  store->writer_ = *std::move(writer);
  store->id_ = store->writer_->QueryText("SELECT id FROM store");
  store->sequence_ = Snapshot(*store->writer_).GetHeadPosition().sequence;
  RETURN_IF_ERROR(store->writer_->TakeError());
  return store;
}

absl::StatusOr<std::unique_ptr<Connection>> Store::AcquireReader() {
  const auto available = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(readers_mutex_) {
    return active_reader_count_ < kMaxReaders;
  };
  const absl::MutexLock lock(readers_mutex_, absl::Condition(&available));
  if (idle_readers_.empty()) {
    ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection,
                     Connection::Open(path_, /*writable=*/false));
    connection->ExecuteScript("PRAGMA cache_size = -128");
    idle_readers_.push_back(std::move(connection));
  }
  std::unique_ptr<Connection> reader = std::move(idle_readers_.back());
  idle_readers_.pop_back();
  ++active_reader_count_;
  return reader;
}

absl::Status Store::Read(absl::FunctionRef<void(const Snapshot&)> read) {
  ASSIGN_OR_RETURN(std::unique_ptr<Connection> reader, AcquireReader());
  bool is_committed = false;
  const absl::Cleanup release_reader = [&] {
    if (!is_committed) reader->Rollback();
    const absl::MutexLock lock(readers_mutex_);
    idle_readers_.push_back(std::move(reader));
    --active_reader_count_;
  };
  reader->Execute("BEGIN");
  read(Snapshot(*reader));
  reader->Execute("COMMIT");
  is_committed = reader->ok();
  return reader->TakeError();
}

absl::StatusOr<FileDescriptor> Store::CreateBackup() {
  const absl::MutexLock lock(backup_mutex_);
  const std::string path = path_ + ".backup";
  ASSIGN_OR_RETURN(const std::unique_ptr<Connection> source,
                   Connection::Open(path_, /*writable=*/false));
  RETURN_IF_ERROR(CopyStore(*source, path));
  FileDescriptor copy(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!copy.valid() || unlink(path.c_str()) != 0)
    return absl::ErrnoToStatus(errno, path);
  return copy;
}

int64_t Store::GetDiskUsageBytes() const {
  int64_t bytes = 0;
  for (const char* suffix : {"", "-wal"}) {
    if (struct stat file{}; stat((path_ + suffix).c_str(), &file) == 0)
      bytes += file.st_size;
  }
  return bytes;
}

absl::StatusOr<std::optional<Resource>> Store::Get(const Key& key) {
  std::optional<Resource> resource;
  RETURN_IF_ERROR(
      Read([&](const Snapshot& snapshot) { resource = snapshot.Get(key); }));
  return resource;
}

// Group commit: the thread whose write is at the front of the queue commits up
// to kMaxBatchSize queued writes, including its own.
absl::Status Store::Write(Durability durability,
                          absl::FunctionRef<absl::Status(Transaction&)> write) {
  PendingWrite request = {durability, write};
  std::vector<PendingWrite*> batch;
  {
    const absl::MutexLock lock(queue_mutex_);
    queue_.push_back(&request);
    while (!request.done && queue_.front() != &request)
      request.condition.Wait(&queue_mutex_);
    if (request.done) return request.GetResultOrRethrow();
    std::copy_n(queue_.begin(), std::min(queue_.size(), kMaxBatchSize),
                std::back_inserter(batch));
  }
  CommitBatch(batch);
  const absl::MutexLock lock(queue_mutex_);
  queue_.erase(queue_.begin(), queue_.begin() + std::ssize(batch));
  if (!queue_.empty()) queue_.front()->condition.Signal();
  for (PendingWrite* pending : batch) {
    pending->done = true;
    pending->condition.Signal();
  }
  return request.GetResultOrRethrow();
}

void Store::CommitBatch(const std::vector<PendingWrite*>& batch) noexcept {
  const Durability durability =
      std::ranges::contains(batch, Durability::kDurable,
                            &PendingWrite::durability)
          ? Durability::kDurable
          : Durability::kNoFsync;
  if (durability != writer_durability_) {
    writer_->ExecuteScript(durability == Durability::kDurable
                               ? "PRAGMA synchronous = FULL"
                               : "PRAGMA synchronous = NORMAL");
    if (writer_->ok()) writer_durability_ = durability;
  }

  std::vector<ChangeEvent> events;
  writer_->Execute("BEGIN IMMEDIATE");
  for (PendingWrite* pending : batch) {
    const size_t previous_event_count = events.size();
    Transaction transaction(*writer_, sequence_, events);
    writer_->Execute("SAVEPOINT one_write");
    try {
      pending->result = pending->write(transaction);
    } catch (...) {
      pending->exception = std::current_exception();
      pending->result = absl::InternalError("the write threw an exception");
    }
    if (!pending->result.ok()) {
      writer_->Execute("ROLLBACK TO one_write");
      events.resize(previous_event_count);
    }
    writer_->Execute("RELEASE one_write");
  }
  if (!events.empty()) {
    writer_->Execute(
        "INSERT INTO epochs VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET "
        "last_sequence = ?2",
        {epoch_, sequence_});
  }
  writer_->Execute("COMMIT");

  if (const absl::Status commit_status = writer_->TakeError();
      !commit_status.ok()) {
    writer_->Rollback();
    for (PendingWrite* pending : batch) pending->result = commit_status;
    return;
  }
  PublishEvents(events);
}

void Store::PublishEvents(const std::vector<ChangeEvent>& events) {
  const absl::MutexLock lock(subscriptions_mutex_);
  for (const Subscription* subscription : subscriptions_) {
    for (const ChangeEvent& event : events) {
      if (subscription->filter_.Matches(event.key))
        subscription->notify_(event);
    }
  }
}

Store::Subscription::Subscription(
    Store& store, Key filter, std::function<void(const ChangeEvent&)> notify)
    : store_(store), filter_(std::move(filter)), notify_(std::move(notify)) {
  const absl::MutexLock lock(store_.subscriptions_mutex_);
  store_.subscriptions_.insert(this);
}

Store::Subscription::~Subscription() {
  const absl::MutexLock lock(store_.subscriptions_mutex_);
  store_.subscriptions_.erase(this);
}

}  // namespace mutant::storage
