#include <sqlite3.h>

#include <array>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/testing/soak.h"
#include "base/testing/status_matchers.h"
#include "base/testing/temp_directory.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "storage/backup.h"
#include "storage/connection.h"
#include "storage/store.h"
#include "storage/testing/fault_injection_vfs.h"

namespace mutant::storage {
namespace {

using ::testing::AnyOf;
using ::testing::Ge;

// Writes the same number to two resources, so a partial write is detectable.
absl::Status WritePair(Store& store, int number, size_t padding) {
  return store.Write(Durability::kDurable, [&](Transaction& transaction) {
    for (const char* name : {"a", "b"}) {
      Resource resource = transaction.Get({"Thing", "ns", name})
                              .value_or(Resource{{"Thing", "ns", name}});
      transaction.AppendRevision(
          resource,
          {.incarnation = "i",
           .body = absl::StrCat(number, std::string(padding, ' ')),
           .time = absl::Now()},
          "");
    }
    return absl::OkStatus();
  });
}

int ReadPair(Store& store) {
  std::array numbers = {0, 0};
  for (size_t i = 0; i < 2; ++i) {
    const std::optional<Resource> resource =
        ValueOrThrow(store.Get({"Thing", "ns", i == 0 ? "a" : "b"}));
    if (resource.has_value()) {
      EXPECT_TRUE(absl::SimpleAtoi(resource->latest.body, &numbers.at(i)));
    }
  }
  EXPECT_EQ(numbers[0], numbers[1]) << "a write was partially applied";
  return numbers[0];
}

int ReopenAndReadPair(const std::string& directory) {
  const std::unique_ptr<Store> store = ValueOrThrow(Store::Open(directory));
  EXPECT_EQ(ValueOrThrow(
                Connection::Open(directory + "/mutantd.db", /*writable=*/false))
                ->QueryText("PRAGMA integrity_check"),
            "ok");
  return ReadPair(*store);
}

TEST(DiskFaultsTest, PreservesAcknowledgedWritesAcrossPowerLoss) {
  std::mt19937 random = MakeRandomGenerator();
  int power_loss_count = 0;
  while (power_loss_count < SelectSoakSize(60, 2000)) {
    std::deque<std::pair<TempDirectory, int>> crash_images;
    {
      const TempDirectory directory;
      FaultInjectionVfs vfs;
      int last_acknowledged = 0;
      vfs.fault_hook = [&] {
        // Sample more often before the first acknowledged write, while the
        // database is being created.
        if (random() % (last_acknowledged == 0 ? 10 : 200) != 0)
          return SQLITE_OK;
        crash_images.emplace_back().second = last_acknowledged;
        vfs.SimulatePowerLoss(crash_images.back().first.path(), random);
        return SQLITE_OK;
      };
      const std::unique_ptr<Store> store =
          ValueOrThrow(Store::Open(directory.path()));
      // Enough writes for the WAL to be checkpointed and reused.
      for (; last_acknowledged < 150; ++last_acknowledged) {
        ABSL_ASSERT_OK(
            WritePair(*store, last_acknowledged + 1, random() % 20'000));
        if (random() % 2 == 0) {
          ABSL_ASSERT_OK(
              store->Write(Durability::kNoFsync, [](Transaction& transaction) {
                transaction.SetSyncReport({"Thing", "ns", "a"}, {});
                return absl::OkStatus();
              }));
        }
      }
    }
    for (const auto& [crash_image, last_acknowledged] : crash_images)
      ASSERT_THAT(ReopenAndReadPair(crash_image.path()),
                  AnyOf(last_acknowledged, last_acknowledged + 1));
    power_loss_count += static_cast<int>(crash_images.size());
  }
  PrintMeasurement(power_loss_count,
                   " power losses, and no acknowledged write lost");
}

// Opens the store, and returns three crash images for each write, truncate and
// sync that opening performs.
std::deque<TempDirectory> CollectCrashImagesDuringOpen(
    const std::string& directory) {
  std::mt19937 random = MakeRandomGenerator();
  std::deque<TempDirectory> crash_images;
  FaultInjectionVfs vfs;
  vfs.fault_hook = [&] {
    for (int sample = 0; sample < 3; ++sample)
      vfs.SimulatePowerLoss(crash_images.emplace_back().path(), random);
    return SQLITE_OK;
  };
  ValueOrThrow(Store::Open(directory));
  return crash_images;
}

TEST(DiskFaultsTest, OpensAfterPowerLossDuringInitialization) {
  const TempDirectory directory;
  const std::deque<TempDirectory> crash_images =
      CollectCrashImagesDuringOpen(directory.path());
  EXPECT_THAT(crash_images.size(), Ge(30));
  for (const TempDirectory& crash_image : crash_images)
    ASSERT_EQ(ReopenAndReadPair(crash_image.path()), 0);
}

TEST(DiskFaultsTest, RestoresBackupOverCrashImage) {
  const TempDirectory source;
  ABSL_ASSERT_OK(WritePair(*ValueOrThrow(Store::Open(source.path())), 7, 0));
  const TempDirectory directory;
  for (const TempDirectory& crash_image :
       CollectCrashImagesDuringOpen(directory.path())) {
    ABSL_ASSERT_OK(RestoreBackup(source / "mutantd.db", crash_image.path()));
    ASSERT_EQ(ReopenAndReadPair(crash_image.path()), 7);
  }
}

TEST(DiskFaultsTest, FailsOnlyAffectedWriteOnIoError) {
  int trial_count = 0;
  for (const int error : {SQLITE_IOERR, SQLITE_FULL}) {
    bool fault_injected = true;
    for (int failing_index = 0; fault_injected;
         ++failing_index, ++trial_count) {
      const TempDirectory directory;
      int last_acknowledged = 0;
      {
        FaultInjectionVfs vfs;
        const std::unique_ptr<Store> store =
            ValueOrThrow(Store::Open(directory.path()));
        int operation_count = 0;
        bool faults_disabled = false;
        // SQLITE_IOERR fails one operation; SQLITE_FULL also fails later ones.
        vfs.fault_hook = [&] {
          if (faults_disabled) return SQLITE_OK;
          const int operation_index = operation_count++;
          return operation_index == failing_index ||
                         (error == SQLITE_FULL &&
                          operation_index > failing_index)
                     ? error
                     : SQLITE_OK;
        };
        for (int number = 1; number <= SelectSoakSize(2, 12); ++number) {
          const absl::Status status = WritePair(*store, number, 3000);
          if (status.ok()) {
            last_acknowledged = number;
          } else {
            ASSERT_EQ(status.code(),
                      error == SQLITE_FULL ? kResourceExhausted : kUnavailable);
          }
          ASSERT_EQ(ReadPair(*store), last_acknowledged);
        }
        fault_injected = operation_count > failing_index;
        faults_disabled = true;
        ABSL_ASSERT_OK(WritePair(*store, last_acknowledged = 100, 0));
        vfs.fault_hook = nullptr;
      }
      ASSERT_EQ(ReopenAndReadPair(directory.path()), last_acknowledged);
    }
  }
  EXPECT_THAT(trial_count, Ge(40));
  PrintMeasurement(trial_count,
                   " I/O and disk-full errors, one per disk operation");
}

}  // namespace
}  // namespace mutant::storage
