
#include "kubernetes/work_queue/work_queue.h"

#include <optional>
#include <string>
#include <thread>

#include "absl/time/time.h"
#include "base/testing/fake_clock.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace mutant::kube {
namespace {

constexpr absl::Time kNoRequeue = absl::InfiniteFuture();

class WorkQueueTest : public ::testing::Test {
 protected:
  FakeClock clock;
  WorkQueue<std::string> queue{8, clock};
};

TEST_F(WorkQueueTest, DeduplicatesQueuedKeys) {
  for (const char* name : {"a", "a", "b", "a"}) queue.Add(name);
  EXPECT_EQ(queue.Get(), "a");
  queue.Done("a", kNoRequeue);
  queue.Add("c");
  EXPECT_EQ(queue.Get(), "b");
  EXPECT_EQ(queue.Get(), "c");
}

TEST_F(WorkQueueTest, RequeuesKeyAddedDuringProcessingBehindDueKeys) {
  queue.Add("a");
  ASSERT_EQ(queue.Get(), "a");
  for (const char* name : {"a", "b", "c"})
    queue.Add(name, absl::InfinitePast());
  EXPECT_EQ(queue.Get(), "b");
  queue.Done("a", kNoRequeue);
  EXPECT_EQ(queue.Get(), "c");
  EXPECT_EQ(queue.Get(), "a");
}

TEST_F(WorkQueueTest, ReschedulesKeyToEarlierDueTime) {
  queue.Add("a", clock.TimeNow() + absl::Hours(1));
  queue.AddDebounced("a");
  EXPECT_EQ(queue.GetDepth(), 0);
  clock.Advance(absl::Milliseconds(20));
  EXPECT_EQ(queue.GetDepth(), 1);
  EXPECT_EQ(queue.Get(), "a");
}

TEST_F(WorkQueueTest, ExcludesSlowItemFromConcurrencyLimit) {
  WorkQueue<std::string> serial_queue(1, clock);
  serial_queue.Add("hangs");
  serial_queue.Add("other");
  ASSERT_EQ(serial_queue.Get(), "hangs");
  clock.Advance(absl::Seconds(1));
  EXPECT_EQ(serial_queue.Get(), "other");
}

TEST_F(WorkQueueTest, UnblocksAllWorkersOnShutDown) {
  const auto expect_shutdown = [&] { EXPECT_EQ(queue.Get(), std::nullopt); };
  const std::jthread first_worker(expect_shutdown);
  const std::jthread second_worker(expect_shutdown);
  queue.ShutDown();
}

}  // namespace
}  // namespace mutant::kube
