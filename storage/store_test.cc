#include "storage/store.h"

#include <sys/resource.h>

#include <csignal>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "SQLiteCpp/Database.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/testing/status_matchers.h"
#include "base/testing/temp_directory.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "storage/backup.h"

namespace mutant::storage {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

Key MakeKey(const std::string& name) { return {"TestKind", "default", name}; }

void AppendRevision(Transaction& transaction, const std::string& name,
                    const std::string& body, const std::string& base = "") {
  Resource resource = transaction.GetIncludingDeleted(MakeKey(name))
                          .value_or(Resource{MakeKey(name)});
  transaction.AppendRevision(
      resource, {.incarnation = "i", .body = body, .time = absl::Now()}, base);
}

class StoreTest : public ::testing::Test {
 protected:
  absl::Status RunTransaction(absl::FunctionRef<void(Transaction&)> callback) {
    return store->Write(Durability::kDurable, [&](Transaction& transaction) {
      callback(transaction);
      return absl::OkStatus();
    });
  }
  absl::Status PutRevision(const std::string& name, const std::string& body,
                           const std::string& base = "") {
    return RunTransaction([&](Transaction& transaction) {
      AppendRevision(transaction, name, body, base);
    });
  }
  std::string GetBody(const std::string& name) {
    return ValueOrThrow(store->Get(MakeKey(name)))
        .value_or(Resource())
        .latest.body;
  }
  template <typename Reader>
  auto Read(Reader reader) {
    decltype(reader(std::declval<Snapshot>())) result{};
    ABSL_EXPECT_OK(store->Read(
        [&](const Snapshot& snapshot) { result = reader(snapshot); }));
    return result;
  }
  std::vector<int64_t> ListRevisionNumbers(const std::string& name) {
    return Read([&](const Snapshot& snapshot) {
      std::vector<int64_t> numbers;
      snapshot.ScanRevisions(MakeKey(name), 1'000'000,
                             [&](const Revision& revision) {
                               numbers.push_back(revision.number);
                               return true;
                             });
      return numbers;
    });
  }
  ChangeLogPosition GetHeadPosition() {
    return Read(
        [](const Snapshot& snapshot) { return snapshot.GetHeadPosition(); });
  }
  bool CanResume(const ChangeLogPosition& position) {
    return Read(
        [&](const Snapshot& snapshot) { return snapshot.CanResume(position); });
  }
  void ReopenStore() {
    store.reset();
    store = ValueOrThrow(Store::Open(directory));
  }
  void ExpectOpenFailsWithoutModifyingFile(absl::StatusCode code,
                                           std::string_view message) {
    const std::string before = ValueOrThrow(ReadFile(database_path));
    EXPECT_THAT(Store::Open(directory), FailsWith(code, message));
    EXPECT_TRUE(ValueOrThrow(ReadFile(database_path)) == before);
  }

  TempDirectory temp_directory;
  std::string directory = temp_directory / "data";
  std::string database_path = directory + "/mutantd.db";
  std::unique_ptr<Store> store = ValueOrThrow(Store::Open(directory));
};

TEST_F(StoreTest, AssignsNewIdToRestoredCopy) {
  ABSL_ASSERT_OK(PutRevision("a", "body"));
  const TempDirectory restore_directory;
  const std::string backup_path = restore_directory.WriteFile(
      "backup.db", ValueOrThrow(ReadAll(
                       ValueOrThrow(store->CreateBackup()).get(), "backup")));
  ABSL_ASSERT_OK(RestoreBackup(backup_path, restore_directory / "data"));
  const std::unique_ptr<Store> copy =
      ValueOrThrow(Store::Open(restore_directory / "data"));
  EXPECT_NE(copy->id(), store->id());
  EXPECT_EQ(ValueOrThrow(copy->Get(MakeKey("a"))).value().latest.body, "body");
}

TEST_F(StoreTest, RollsBackWriteThatThrowsAndAcceptsLaterWrites) {
  const auto write_and_throw = [](Transaction& transaction) {
    AppendRevision(transaction, "thrown", "body");
    throw std::runtime_error("write failed");
  };
  EXPECT_THROW(RunTransaction(write_and_throw).IgnoreError(),
               std::runtime_error);
  ABSL_ASSERT_OK(PutRevision("later", "body"));
  EXPECT_EQ(GetBody("thrown"), "");
  EXPECT_EQ(GetBody("later"), "body");
}

TEST_F(StoreTest, ReleasesReaderConnectionWhenReadThrows) {
  ABSL_ASSERT_OK(PutRevision("a", "first"));
  const auto read_and_throw = [](const Snapshot& snapshot) {
    snapshot.Scan(MakeKey(""), [](const Resource&) -> bool {
      throw std::runtime_error("read failed");
    });
  };
  // More reads than the store has reader connections.
  for (int i = 0; i < 10; ++i) {
    EXPECT_THROW(store->Read(read_and_throw).IgnoreError(), std::runtime_error);
  }
  ABSL_ASSERT_OK(PutRevision("a", "second"));
  EXPECT_EQ(GetBody("a"), "second");
}

TEST_F(StoreTest, PersistsWritesAndIdAcrossRestarts) {
  const std::string id = store->id();
  ABSL_ASSERT_OK(PutRevision("a", "one"));
  ABSL_ASSERT_OK(PutRevision("a", "two"));
  ReopenStore();
  EXPECT_EQ(GetBody("a"), "two");
  EXPECT_THAT(ListRevisionNumbers("a"), ElementsAre(2, 1));
  EXPECT_EQ(store->id(), id);
}

TEST_F(StoreTest, RestrictsPermissionsToOwner) {
  ABSL_ASSERT_OK(PutRevision("a", "one"));
  using std::filesystem::perms;
  EXPECT_EQ(std::filesystem::status(directory).permissions(), perms::owner_all);
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    EXPECT_EQ(entry.status().permissions(),
              perms::owner_read | perms::owner_write)
        << entry;
  }
}

TEST_F(StoreTest, RejectsConcurrentOpen) {
  EXPECT_THAT(Store::Open(directory),
              FailsWith(kFailedPrecondition, "in use by another mutantd"));
}

TEST_F(StoreTest, RejectsNewerSchemaWithoutModifyingFile) {
  store.reset();
  SQLite::Database(database_path, SQLite::OPEN_READWRITE)
      .exec("PRAGMA user_version = 999");
  ExpectOpenFailsWithoutModifyingFile(kFailedPrecondition,
                                      "run a newer mutantd");
}

TEST_F(StoreTest, RejectsCorruptFileWithoutModifyingIt) {
  ABSL_ASSERT_OK(PutRevision("a", "one"));
  store.reset();
  std::string bytes = ValueOrThrow(ReadFile(database_path));
  ABSL_ASSERT_OK(WritePrivateFile(
      database_path, bytes.replace(size_t{4} * 4096, 4096, 4096, 'x')));
  ExpectOpenFailsWithoutModifyingFile(kDataLoss, "corrupt");
  ABSL_ASSERT_OK(WritePrivateFile(database_path, std::string(5000, 'x')));
  ExpectOpenFailsWithoutModifyingFile(kDataLoss, "corrupt");
}

TEST_F(StoreTest, RollsBackOnlyFailedWritesInBatch) {
  std::vector<std::jthread> writers;
  writers.reserve(16);
  for (int writer = 0; writer < 16; ++writer) {
    writers.emplace_back([&, writer] {
      for (int i = 0; i < 50; ++i) {
        const absl::Status expected_status =
            writer % 2 == 0 ? absl::OkStatus() : absl::AbortedError("no");
        EXPECT_EQ(store->Write(Durability::kDurable,
                               [&](Transaction& transaction) {
                                 const std::optional<Resource> existing =
                                     transaction.Get(MakeKey("a"));
                                 AppendRevision(
                                     transaction, "a",
                                     (existing ? existing->latest.body : "") +
                                         (expected_status.ok() ? "+" : "-"));
                                 return expected_status;
                               }),
                  expected_status);
      }
    });
  }
  writers.clear();
  EXPECT_EQ(GetBody("a"), std::string(400, '+'));
}

TEST_F(StoreTest, ServesReadsDuringWriteTransaction) {
  ABSL_ASSERT_OK(PutRevision("a", "old"));
  ABSL_ASSERT_OK(RunTransaction([&](Transaction& transaction) {
    AppendRevision(transaction, "a", "new");
    std::jthread([&] { EXPECT_EQ(GetBody("a"), "old"); }).join();
  }));
}

TEST_F(StoreTest, RemainsUsableAfterWriteIoError) {
  ABSL_ASSERT_OK(PutRevision("a", "old"));
  rlimit original_limit{};
  getrlimit(RLIMIT_FSIZE, &original_limit);
  const rlimit reduced_limit = {200'000, original_limit.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &reduced_limit);
  const absl::Status status = PutRevision("a", std::string(500'000, 'x'));
  const std::string body = GetBody("a");
  setrlimit(RLIMIT_FSIZE, &original_limit);
  EXPECT_THAT(status, FailsWith(kUnavailable, "store operation failed"));
  EXPECT_EQ(body, "old");
  ABSL_ASSERT_OK(PutRevision("a", "new"));
  EXPECT_THAT(ListRevisionNumbers("a"), ElementsAre(2, 1));
}

TEST_F(StoreTest, RetainsFiftyRevisionsAndTenBases) {
  for (int i = 0; i < 30; ++i)
    ABSL_ASSERT_OK(PutRevision("a", "x", absl::StrCat(i / 2)));
  for (int i = 0; i < 100; ++i) ABSL_ASSERT_OK(PutRevision("a", "x", "last"));
  const std::vector<int64_t> history = ListRevisionNumbers("a");
  ASSERT_THAT(history, SizeIs(59));
  EXPECT_THAT(std::vector(history.begin() + 49, history.end()),
              ElementsAre(81, 30, 28, 26, 24, 22, 20, 18, 16, 14));
}

TEST_F(StoreTest, RetainsRevisionsInSyncCursorRange) {
  for (int i = 0; i < 5; ++i) ABSL_ASSERT_OK(PutRevision("a", "x"));
  ABSL_ASSERT_OK(RunTransaction([](Transaction& transaction) {
    transaction.SetSyncCursor(MakeKey("a"), {"uid", "", 2, 3});
  }));
  for (int i = 0; i < 60; ++i) ABSL_ASSERT_OK(PutRevision("a", "x"));
  EXPECT_THAT(
      ListRevisionNumbers("a"),
      AllOf(Contains(2), Contains(3), Not(Contains(1)), Not(Contains(4))));
}

TEST_F(StoreTest, PurgesDeletedResourceAfterThirtyDays) {
  ABSL_ASSERT_OK(PutRevision("a", "x"));
  ABSL_ASSERT_OK(PutRevision("b", "x"));
  const ChangeLogPosition before = GetHeadPosition();
  const absl::Time now = absl::Now();
  ABSL_ASSERT_OK(RunTransaction([&](Transaction& transaction) {
    Resource resource = *transaction.Get(MakeKey("a"));
    transaction.Delete(resource, {.time = now});
    transaction.DeleteExpiredRows(now + absl::Hours(29 * 24));
  }));
  EXPECT_EQ(ValueOrThrow(store->Get(MakeKey("a"))), std::nullopt);
  EXPECT_THAT(ListRevisionNumbers("a"), SizeIs(2));
  EXPECT_TRUE(CanResume(before));

  ABSL_ASSERT_OK(RunTransaction([&](Transaction& transaction) {
    transaction.DeleteExpiredRows(now + absl::Hours(31 * 24));
  }));
  EXPECT_THAT(ListRevisionNumbers("a"), IsEmpty());
  EXPECT_THAT(ListRevisionNumbers("b"), SizeIs(1));
  EXPECT_FALSE(CanResume(before));
  EXPECT_TRUE(CanResume(GetHeadPosition()));
}

TEST_F(StoreTest, RejectsPositionRolledBackByRestore) {
  ABSL_ASSERT_OK(PutRevision("a", "1"));
  const ChangeLogPosition position_in_backup = GetHeadPosition();
  store.reset();
  const std::string backup = ValueOrThrow(ReadFile(database_path));
  ReopenStore();
  ABSL_ASSERT_OK(PutRevision("a", "2"));
  const ChangeLogPosition position_after_backup = GetHeadPosition();
  store.reset();
  ABSL_ASSERT_OK(WritePrivateFile(database_path, backup));
  ReopenStore();
  ABSL_ASSERT_OK(PutRevision("a", "3"));
  EXPECT_TRUE(CanResume(position_in_backup));
  EXPECT_FALSE(CanResume(position_after_backup));
}

}  // namespace
}  // namespace mutant::storage
