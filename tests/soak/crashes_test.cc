// Checks concurrent writers against a model while mutantd or the API server
// fails.

#include <array>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <set>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/stop_signals.h"
#include "base/testing/soak.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "manifest/json/proto_conversion.h"
#include "storage/connection.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

// Writes two Mutations. Each write sets the same new image tag and the same
// variants on both, so a partially applied write is detectable.
class ModelWriter {
 public:
  ModelWriter(std::string ns, int id)
      : ns_(std::move(ns)),
        names_({absl::StrCat("left-", id), absl::StrCat("right-", id)}),
        random_(MakeRandomGenerator(id + 1)) {}

  absl::Status Write(const client::Client& client) {
    Json variants = Json::array();
    for (const char* label : {"a", "b", "c"}) {
      if (random_() % 3 > 0)
        variants.push_back(
            {{"label", label}, {"instances", 0}, {"env", Json::object()}});
    }
    v1::ApplyRequest request;
    request.set_namespace_(ns_);
    request.set_prune(true);
    ++write_number_;
    for (const std::string& name : names_) {
      Json manifest = manifest_template_;
      manifest["metadata"]["name"] =
          GetBaseDeployment(manifest)["metadata"]["name"] = name;
      GetBaseContainer(manifest)["image"] =
          absl::StrCat("shop:", write_number_);
      manifest["spec"]["variants"] = variants;
      ConvertJsonToMessage(manifest, *request.add_manifests());
    }
    absl::Status status = client.Apply(request).status();
    if (status.ok()) {
      allowed_states_.clear();
      ++acknowledged_count_;
    }
    allowed_states_.insert(
        Json::array({absl::StrCat("shop:", write_number_), variants}));
    return status;
  }

  // Checks the stored Mutations against the model, and adds the name and image
  // of each desired Deployment to `deployments`.
  void VerifyStoredState(absl::FunctionRef<Json(const std::string&)> get_stored,
                         StringMap& deployments) {
    std::vector<Json> states;
    for (const std::string& name : names_) {
      Json manifest = get_stored(name);
      states.push_back(manifest.is_null()
                           ? Json()
                           : Json::array({GetBaseContainer(manifest)["image"],
                                          manifest["spec"]["variants"]}));
      for (const Json& variant : GetListAt(manifest, {"spec", "variants"}))
        deployments[absl::StrCat(name, "-", GetStringAt(variant, {"label"}))] =
            states.back()[0];
    }
    EXPECT_EQ(states[0], states[1]) << "a write was partially applied";
    EXPECT_THAT(allowed_states_, Contains(states[0]))
        << "an acknowledged write was lost";
    allowed_states_ = {states[0]};
  }

  int acknowledged_count() const { return acknowledged_count_; }

 private:
  const std::string ns_;
  const std::array<std::string, 2> names_;
  const Json manifest_template_ = MakeMutationManifest("shop");
  std::mt19937 random_;
  int write_number_ = 0;
  int acknowledged_count_ = 0;
  // The state of the last acknowledged write, and of each later write whose
  // outcome is unknown.
  std::set<Json> allowed_states_ = {Json()};
};

class CrashTest : public ClusterTest {
 protected:
  // Controllers are disabled so that the garbage collector cannot hide a
  // Deployment that mutantd leaks.
  CrashTest()
      : ClusterTest(std::make_unique<ControlPlane>(ControlPlane::Options{
            .run_controllers = false,
            .api_server_flags = {"--etcd-compaction-interval=2s"}})) {
    for (int id = 0; id < 4; ++id) writers.emplace_back(ns, id);
  }

  client::Client MakeNonRetryingClient() const {
    return client::Client({.server = daemon.address(),
                           .token = daemon.ReadAdminToken(),
                           .retry_for = absl::ZeroDuration()});
  }

  StringMap VerifyStore() {
    StringMap deployments;
    for (ModelWriter& writer : writers)
      writer.VerifyStoredState(
          [&](const std::string& name) { return GetStoredManifest(name); },
          deployments);
    return deployments;
  }

  void ExpectConvergence() {
    const StringMap expected_images = VerifyStore();
    const auto list_deployment_images = [&] {
      StringMap images;
      ValueOrThrow(control_plane.client().List(
          {kDeployments, ns}, [&](const Json& deployment) {
            images[deployment["metadata"]["name"]] =
                deployment["spec"]["template"]["spec"]["containers"][0]
                          ["image"];
          }));
      return images;
    };
    ASSERT_WAIT_UNTIL(list_deployment_images(), Eq(expected_images));
    EXPECT_EQ(VerifyStore(), expected_images);
  }

  int CountAcknowledgedWrites() const {
    int total = 0;
    for (const ModelWriter& writer : writers)
      total += writer.acknowledged_count();
    return total;
  }

  std::deque<ModelWriter> writers;
  std::mt19937 random = MakeRandomGenerator();
};

TEST_F(CrashTest, PreservesAcknowledgedWritesAcrossRandomKills) {
  const int kill_count = SelectSoakSize(25, 1000);
  for (int kill_index = 0; kill_index < kill_count && !HasFailure();
       ++kill_index) {
    StartDaemonWithoutProxy();
    VerifyStore();
    const client::Client client = MakeNonRetryingClient();
    std::vector<std::jthread> threads;
    threads.reserve(writers.size());
    for (ModelWriter& writer : writers)
      threads.emplace_back([&] {
        while (writer.Write(client).ok()) absl::SleepFor(absl::Milliseconds(5));
      });
    absl::SleepFor(absl::Microseconds(random() % 150'000));
    daemon.Kill();
    threads.clear();
    EXPECT_EQ(ValueOrThrow(storage::Connection::Open(
                               daemon.data_directory() + "/mutantd.db",
                               /*writable=*/false))
                  ->QueryText("PRAGMA integrity_check"),
              "ok");
  }
  StartDaemonWithoutProxy();
  ExpectConvergence();
  EXPECT_GT(CountAcknowledgedWrites(), kill_count);
  PrintMeasurement(
      kill_count, " kills during ", CountAcknowledgedWrites(),
      " acknowledged writes: none lost or partially applied, and no "
      "orphaned Deployment");
}

TEST_F(CrashTest, ServesReadsAndWritesDuringApiServerFaults) {
  StartDaemonViaProxy();
  const std::string expired_status_body =
      R"({"kind": "Status", "code": 410, "reason": "Expired"})";
  const std::vector<std::function<void()>> faults = {
      [&] {
        control_plane.StopApiServer();
        control_plane.StartApiServer();
      },
      [&] { proxy.Partition(); },
      [&] {
        proxy.InjectFault({.request_pattern = "^(PUT|POST|DELETE)",
                           .count = 20,
                           .hang = true});
      },
      [&] {
        proxy.InjectFault({.request_pattern = "",
                           .count = 50,
                           .status = 429,
                           .headers = "Retry-After: 1\r\n"});
      },
      [&] {
        proxy.InjectFault({.request_pattern = "^(PUT|POST|DELETE)",
                           .count = 20,
                           .drop_response = true});
      },
      [&] {
        proxy.InjectFault({.request_pattern = "watch=true",
                           .count = 10,
                           .status = 410,
                           .body = expired_status_body});
        proxy.CloseConnections();
      },
      [&] { proxy.PauseWatches(); }};
  const size_t round_count = faults.size() * SelectSoakSize(1, 6);
  {
    const client::Client client = MakeNonRetryingClient();
    std::vector<std::jthread> threads;
    threads.reserve(writers.size());
    for (ModelWriter& writer : writers) {
      threads.emplace_back([&](const std::stop_token& stop) {
        while (SleepUnlessStopped(absl::Milliseconds(50), stop)) {
          ABSL_EXPECT_OK(writer.Write(client));
          ABSL_EXPECT_OK(client.ListMutations({}));
        }
      });
    }
    for (size_t round = 0; round < round_count; ++round) {
      faults[round % faults.size()]();
      absl::SleepFor(absl::Milliseconds(random() % SelectSoakSize(1000, 5000)));
      proxy.ClearFaults();
      absl::SleepFor(absl::Milliseconds(random() % SelectSoakSize(500, 2000)));
    }
  }
  const absl::Time recovery_start = absl::Now();
  ExpectConvergence();
  PrintMeasurement(
      round_count, " API server faults during ", CountAcknowledgedWrites(),
      " writes: no RPC failed, and the cluster converged in ",
      absl::ToInt64Milliseconds(absl::Now() - recovery_start), " ms");
}

}  // namespace
}  // namespace mutant
