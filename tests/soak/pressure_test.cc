// Checks mutantd's resource usage under high concurrency, sustained churn and
// maximum-size inputs.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/testing/soak.h"
#include "gmock/gmock.h"
#include "grpcpp/create_channel.h"
#include "gtest/gtest.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "manifest/json/proto_conversion.h"
#include "manifest/limits.h"
#include "mutant/v1/mutation_service.grpc.pb.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

class PressureTest : public DaemonTest {
 protected:
  void SetUp() override { daemon.Start({"--offline"}); }

  int GetPeakRssMebibytes() {
    return static_cast<int>(
        ReadProcessMemoryMib(daemon.process().pid(), "VmHWM"));
  }

  absl::Status ApplyAll(const std::vector<Json>& manifests) {
    v1::ApplyRequest request;
    for (const Json& manifest : manifests)
      ConvertJsonToMessage(manifest, *request.add_manifests());
    return MakeAdminClient().Apply(request).status();
  }
};

// A watch stream that is read only by ReadUntilRevision.
struct Watcher {
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReader<v1::WatchMutationsResponse>> reader;

  Watcher(v1::MutationService::Stub& stub, const std::string& token) {
    context.AddMetadata("authorization", "Bearer " + token);
    reader = stub.WatchMutations(&context, GetWatchRequest());
  }

  static const v1::WatchMutationsRequest& GetWatchRequest() {
    static const auto kRequest = ParseProto<v1::WatchMutationsRequest>(
        "{namespace: default, name: shop}");
    return kRequest;
  }

  bool ReadUntilRevision(int64_t revision) const {
    for (v1::WatchMutationsResponse event; reader->Read(&event);) {
      if (event.mutation().revision() >= revision) return true;
    }
    return false;
  }
};

TEST_F(PressureTest, BoundsMemoryOfStalledWatchersAndRejectsExcessWatches) {
  Json shop = MakeMutationManifest("shop");
  GetBaseContainer(shop)["args"] = {std::string(8000, 'x')};
  ABSL_ASSERT_OK(ApplyAll({shop}));
  grpc::ChannelArguments arguments;
  // Keep the flow-control window small, so that a stalled watcher quickly
  // blocks the server's write.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  v1::MutationService::Stub stub(grpc::CreateCustomChannel(
      daemon.address(), grpc::InsecureChannelCredentials(), arguments));
  const std::string token = daemon.ReadAdminToken();
  const int watcher_count = SelectSoakSize(200, 1000);
  std::deque<Watcher> watchers;
  for (int i = 0; i < watcher_count; ++i)
    ASSERT_TRUE(watchers.emplace_back(stub, token).ReadUntilRevision(1));

  int64_t revision = 1;
  const auto write_and_drain = [&] {
    for (int i = 0; i < SelectSoakSize(50, 300); ++i) {
      shop["metadata"]["labels"]["n"] = absl::StrCat(++revision);
      ABSL_ASSERT_OK(ApplyAll({shop}));
    }
    for (int i = 0; i < watcher_count; i += 2)
      ASSERT_TRUE(watchers[i].ReadUntilRevision(revision));
  };
  write_and_drain();
  const int initial_peak = GetPeakRssMebibytes();
  write_and_drain();
  write_and_drain();
  EXPECT_LT(GetPeakRssMebibytes(), initial_peak * 1.25);
  PrintMeasurement(watcher_count,
                   " watchers, half of them stalled: ", initial_peak,
                   " MiB, and ", GetPeakRssMebibytes(),
                   " MiB after three times as many writes");

  while (watchers.emplace_back(stub, token).ReadUntilRevision(0))
    ASSERT_LT(watchers.size(), 5000);
  EXPECT_EQ(watchers.back().reader->Finish().error_code(),
            grpc::RESOURCE_EXHAUSTED);
  ABSL_EXPECT_OK(ApplyAll({MakeMutationManifest("other")}));
  PrintMeasurement("watch ", watchers.size(), " got RESOURCE_EXHAUSTED at ",
                   GetPeakRssMebibytes(), " MiB, and writes still succeeded");

  for (Watcher& watcher : watchers) watcher.context.TryCancel();
  watchers.clear();
  ASSERT_WAIT_UNTIL(CountProcEntries(daemon.process().pid(), "task"), Le(200));
}

TEST_F(PressureTest, LimitsWatchesPerMutationToken) {
  ABSL_ASSERT_OK(ApplyAll({MakeMutationManifest("shop")}));
  const std::string token(absl::StripAsciiWhitespace(
      RunMutantctl({"token", "rotate", "shop"}).standard_output));
  v1::MutationService::Stub stub(grpc::CreateChannel(
      daemon.address(), grpc::InsecureChannelCredentials()));
  std::deque<Watcher> watchers;
  while (watchers.emplace_back(stub, token).ReadUntilRevision(0))
    ASSERT_LE(watchers.size(), 200);
  EXPECT_THAT(watchers, SizeIs(201));
  EXPECT_TRUE(watchers.emplace_back(stub, daemon.ReadAdminToken())
                  .ReadUntilRevision(0));
}

TEST_F(PressureTest, BoundsMemoryUnderConcurrentLargeWrites) {
  Json shop = MakeMutationManifest("shop");
  GetBaseContainer(shop)["args"] = std::vector<std::string>(100'000, "x");
  v1::ApplyRequest request;
  ConvertJsonToMessage(shop, *request.add_manifests());
  const client::Client client({.server = daemon.address(),
                               .token = daemon.ReadAdminToken(),
                               .timeout = absl::Minutes(5)});
  std::atomic<int> rejected_count = 0;
  const int caller_count = SelectSoakSize(24, 200);
  {
    std::vector<std::jthread> threads;
    threads.reserve(caller_count);
    for (int i = 0; i < caller_count; ++i) {
      threads.emplace_back([&] {
        const absl::Status status = client.Apply(request).status();
        EXPECT_THAT(status.code(), testing::AnyOf(kOk, kResourceExhausted))
            << status;
        rejected_count += status.ok() ? 0 : 1;
      });
    }
  }
  EXPECT_LT(rejected_count, caller_count);
  EXPECT_LT(GetPeakRssMebibytes(), 512);
  PrintMeasurement(caller_count, " concurrent writes of 100,000 values: ",
                   rejected_count.load(), " rejected, ", GetPeakRssMebibytes(),
                   " MiB");
}

using AdmissionWaitTest = ClusterTest;

TEST_F(AdmissionWaitTest, AdmitsLargeWriteWhileAnotherWaitsForReadiness) {
  StartDaemonViaProxy();
  proxy.Partition();
  const auto make_large_request = [&](const std::string& prefix) {
    v1::ApplyRequest request;
    request.set_namespace_(ns);
    for (int i = 0; i < 6; ++i) {
      Json manifest = MakeMutationManifest(absl::StrCat(prefix, i));
      GetBaseContainer(manifest)["args"] = {std::string(800'000, 'x')};
      ConvertJsonToMessage(manifest, *request.add_manifests());
    }
    return request;
  };
  v1::ApplyRequest waiting_request = make_large_request("first");
  waiting_request.set_wait(v1::WAIT_READY);
  const client::Client client({.server = daemon.address(),
                               .token = daemon.ReadAdminToken(),
                               .retry_for = absl::Seconds(1)});
  absl::Status wait_status;
  std::jthread waiter(
      [&] { wait_status = client.Apply(waiting_request).status(); });
  WaitUntil("the first write",
            [&] { return !GetStoredManifest("first5").is_null(); });
  ABSL_EXPECT_OK(client.Apply(make_large_request("second")));
  daemon.Stop();
  waiter.join();
  EXPECT_TRUE(WasStored(wait_status)) << wait_status;
}

TEST_F(PressureTest, RejectsLargeUnauthenticatedOrStreamingRequests) {
  const std::string json = PrintJson({{"name", std::string(20'000, 'x')}});
  EXPECT_THAT(mutant::RunCommand(daemon.MakeGrpcurlCommand(
                                     "ResourceService/Get", json, "wrong"))
                  .standard_error,
              HasSubstr("Unauthenticated"));
  EXPECT_THAT(mutant::RunCommand(
                  daemon.MakeGrpcurlCommand("ResourceService/Watch", json,
                                            daemon.ReadAdminToken()))
                  .standard_error,
              HasSubstr("16 KiB"));
}

TEST_F(PressureTest, AcceptsInputAtLimitsAndRejectsInputAboveThem) {
  const auto make_padded_manifest = [](const std::string& name, size_t bytes) {
    Json manifest = MakeMutationManifest(name);
    GetBaseContainer(manifest)["args"] = {std::string(bytes, 'x')};
    return manifest;
  };
  const auto make_nested_manifest = [](int levels) {
    Json value = 1;
    for (int level = 3; level < levels; ++level)
      value = {{"x", std::move(value)}};
    Json manifest = MakeMutationManifest("deep");
    GetBaseDeployment(manifest)["x"] = std::move(value);
    return manifest;
  };
  const auto make_manifest_with_variants = [](int variant_count) {
    Json manifest = MakeMutationManifest("wide");
    for (int i = 0; i < variant_count; ++i)
      manifest["spec"]["variants"].push_back(
          {{"label", absl::StrCat("v", i)}, {"instances", 1}});
    return manifest;
  };
  const absl::Time start = absl::Now();
  ABSL_EXPECT_OK(ApplyAll(
      {make_nested_manifest(kMaxDepth), make_manifest_with_variants(1000)}));
  EXPECT_THAT(ApplyAll({make_nested_manifest(kMaxDepth + 1)}),
              FailsWith(kInvalidArgument, "levels deep"));
  EXPECT_THAT(ApplyAll({make_manifest_with_variants(1001)}),
              FailsWith(kInvalidArgument, "at most 1000"));
  EXPECT_THAT(ApplyAll({make_padded_manifest("big", kMaxResourceBytes)}),
              FailsWith(kInvalidArgument, "1 MiB"));
  std::vector<Json> max_size_batch;
  max_size_batch.reserve(16);
  for (int i = 0; i < 16; ++i)
    max_size_batch.push_back(make_padded_manifest(absl::StrCat("big-", i),
                                                  kMaxResourceBytes - 1000));
  ABSL_EXPECT_OK(ApplyAll(max_size_batch));
  max_size_batch.push_back(make_padded_manifest("one-more", 100'000));
  EXPECT_THAT(ApplyAll(max_size_batch),
              FailsWith(kResourceExhausted, "larger than max"));
  // The maximum number of values that fits in one request.
  Json dense = MakeMutationManifest("dense");
  GetBaseContainer(dense)["args"] =
      Json::array_t(kMaxRequestBytes / 4 - 1000, nullptr);
  EXPECT_THAT(ApplyAll({dense}), FailsWith(kInvalidArgument, "1 MiB"));
  EXPECT_LT(GetPeakRssMebibytes(), 512);
  PrintMeasurement("input at and above each limit: ",
                   absl::ToInt64Milliseconds(absl::Now() - start),
                   " ms in total, ", GetPeakRssMebibytes(), " MiB");
}

using ChurnTest = ClusterTest;

TEST_F(ChurnTest, BoundsMemoryFileDescriptorsAndStoreSize) {
  StartDaemonWithoutProxy();
  std::mt19937 random = MakeRandomGenerator();

  const client::Client admin = MakeAdminClient();
  int write_count = 0;
  const auto run_random_writes = [&](absl::Duration duration) {
    for (const absl::Time end = absl::Now() + duration; absl::Now() < end;
         ++write_count) {
      const std::string name = absl::StrCat("app", random() % 5);
      const std::string label = absl::StrCat("v", random() % 4);
      const std::string mutation_fields =
          absl::StrCat("namespace: ", ns, ", mutation: ", name);
      const unsigned choice = random() % 200;
      absl::Status status;
      if (choice == 0) {
        status = admin.DeleteMutation(ParseProto<v1::DeleteMutationRequest>(
            absl::StrCat("{namespace: ", ns, ", name: ", name, "}")));
      } else if (choice < 40) {
        status = admin
                     .DeleteVariant(ParseProto<v1::DeleteVariantRequest>(
                         absl::StrCat("{", mutation_fields, ", label: ", label,
                                      ", allowMissing: true}")))
                     .status();
      } else {
        status = admin
                     .PutVariant(ParseProto<v1::PutVariantRequest>(absl::StrCat(
                         "{", mutation_fields, ", variant: {label: ", label,
                         ", instances: 0, env: {SERIAL: '", write_count % 3,
                         "'}}}")))
                     .status();
      }
      if (absl::IsNotFound(status)) {
        v1::ApplyRequest request;
        request.set_namespace_(ns);
        ConvertJsonToMessage(MakeMutationManifest(name),
                             *request.add_manifests());
        status = admin.Apply(request).status();
      }
      ABSL_ASSERT_OK(status);
    }
  };
  const auto measure_usage = [&] {
    const pid_t pid = daemon.process().pid();
    // RssAnon excludes mapped code, whose eviction could mask a leak.
    return std::array{ReadProcessMemoryMib(pid, "RssAnon"),
                      static_cast<double>(CountProcEntries(pid, "fd")),
                      static_cast<double>(std::filesystem::file_size(
                          daemon.data_directory() + "/mutantd.db")) /
                          (1 << 20)};
  };
  const absl::Duration half_duration = absl::Seconds(SelectSoakSize(5, 300));
  run_random_writes(half_duration);
  const std::array before = measure_usage();
  run_random_writes(half_duration);
  const std::array after = measure_usage();
  EXPECT_LT(after[0], before[0] * 1.1 + 5);
  EXPECT_LT(after[1], before[1] + 20);
  // The store grows until it has kMaxIdempotencyRecords (100,000) records.
  EXPECT_LT(after[2], IsFullSoak() ? before[2] * 1.1 : 64);
  PrintMeasurement(
      write_count, " writes in ", absl::FormatDuration(2 * half_duration),
      "; halfway and at the end: ", before[0], " and ", after[0], " MiB, ",
      before[1], " and ", after[1], " file descriptors, a store of ", before[2],
      " and ", after[2], " MiB");
}

}  // namespace
}  // namespace mutant
