// Tests --ha and authorization of ServiceAccount tokens.

#include <array>
#include <csignal>
#include <cstddef>
#include <deque>
#include <filesystem>
#include <iostream>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/files.h"
#include "base/stop_signals.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

constexpr char kAdminToken[] = "shared-admin-token";

class ReplicasTest : public ClusterTest {
 protected:
  struct TestReplica {
    explicit TestReplica(const ControlPlane& plane) : proxy(plane) {}
    FaultProxy proxy;
    Daemon daemon;
  };

  void SetUp() override {
    for (int i = 0; i < 3; ++i) {
      TestReplica& replica = replicas.emplace_back(control_plane);
      std::filesystem::create_directory(replica.daemon.data_directory());
      ABSL_ASSERT_OK(WritePrivateFile(
          replica.daemon.data_directory() + "/admin.token", kAdminToken));
      replica.daemon.Start({"--ha", "--kubeconfig", replica.proxy.kubeconfig(),
                            "--namespaces", ns});
    }
    ASSERT_THAT(RunMutantctlOnReplica(0, {"apply", "-f", "-", "--wait"},
                                      PrintJson(shop)),
                ExitsWith(0, "ready"));
  }

  void TearDown() override {
    for (const TestReplica& replica : replicas) {
      if (HasFailure())
        std::cerr << "replica log:\n" << replica.daemon.GetLog();
    }
  }

  CommandResult RunMutantctlOnReplica(size_t replica_index,
                                      std::vector<std::string> arguments,
                                      const std::string& input = "") const {
    arguments.insert(arguments.end(), {"-n", ns});
    return mutant::RunCommand(
        replicas[replica_index].daemon.MakeMutantctlCommand(
            std::move(arguments), input));
  }

  client::Client MakeReplicaClient(size_t replica_index) const {
    return client::Client({.server = replicas[replica_index].daemon.address(),
                           .token = kAdminToken,
                           .timeout = absl::Seconds(3),
                           .retry_for = absl::ZeroDuration()});
  }

  size_t WaitForLeader() const {
    size_t leader_index = 0;
    WaitUntil("a leader to be elected", [&] {
      leader_index = (leader_index + 1) % replicas.size();
      return absl::StrContains(
          http::Client()
              .Send({.url = "http://" +
                            replicas[leader_index].daemon.http_address() +
                            "/metrics",
                     .timeout = absl::Seconds(1)})
              .value_or(http::Response())
              .body,
          "\nmutantd_leases_held 1");
    });
    return leader_index;
  }

  // Creates variant `label` through replica `replica_index` % 3, and returns
  // the time until its Deployment exists.
  absl::Duration MeasureReconcileLatency(size_t replica_index,
                                         const std::string& label) {
    const absl::Time start = absl::Now();
    EXPECT_THAT(
        RunMutantctlOnReplica(replica_index % 3, {"variant", "set", "shop",
                                                  label, "--instances", "0"}),
        ExitsWith(0, "created"));
    WaitUntil("the variant's Deployment to exist", [&] {
      return GetLiveObject(kDeployments, "shop-" + label) != nullptr;
    });
    return absl::Now() - start;
  }

  v1::PutVariantRequest MakePutVariantRequest(const std::string& label) const {
    return ParseProto<v1::PutVariantRequest>(absl::StrCat(
        "{namespace: ", ns, ", mutation: shop, variant: {label: ", label,
        ", instances: 0}}"));
  }

  Json shop = MakeMutationManifest("shop", "[{label: eu, instances: 1}]");
  std::deque<TestReplica> replicas;
};

TEST_F(ReplicasTest, SharesEtagsAndIdempotencyRecordsAcrossReplicas) {
  const auto get_request = ParseProto<v1::GetMutationRequest>(
      absl::StrCat("{namespace: ", ns, ", name: shop}"));
  v1::PutVariantRequest put_request = MakePutVariantRequest("us");
  put_request.set_etag(
      ValueOrThrow(MakeReplicaClient(1).GetMutation(get_request)).etag());
  put_request.set_request_id("request-1");
  const v1::VariantChange first_response =
      ValueOrThrow(MakeReplicaClient(2).PutVariant(put_request));
  EXPECT_EQ(GetLiveObject(kMutations, "shop")["spec"]["variants"].size(), 2);
  EXPECT_EQ(ValueOrThrow(MakeReplicaClient(0).GetMutation(get_request)).etag(),
            first_response.etag());
  const v1::VariantChange replayed_response =
      ValueOrThrow(MakeReplicaClient(1).PutVariant(put_request));
  EXPECT_EQ(replayed_response.outcome(), v1::OUTCOME_CREATED);
  EXPECT_EQ(replayed_response.etag(), first_response.etag());
  put_request.set_request_id("request-2");
  EXPECT_THAT(MakeReplicaClient(0).PutVariant(put_request),
              FailsWith(kAborted, "has changed"));

  GetBaseContainer(shop)["image"] = "shop:2";
  for (size_t i = 0; i < 3; ++i) {
    EXPECT_THAT(RunMutantctlOnReplica(i, {"variant", "set", "shop",
                                          absl::StrCat("via-", i), "--wait"}),
                ExitsWith(0, "ready"));
    EXPECT_THAT(
        RunMutantctlOnReplica(i, {"history", "mut", "shop"}).standard_output,
        ContainsRegex("\n2 .*admin +set variant us"));
  }
  EXPECT_THAT(
      RunMutantctlOnReplica(1, {"apply", "-f", "-", "--wait"}, PrintJson(shop)),
      ExitsWith(0, "5/5"));
  EXPECT_THAT(RunMutantctlOnReplica(2, {"rollback", "mut", "shop", "--wait"}),
              ExitsWith(0, "5/5"));
  EXPECT_EQ(GetDeploymentImage("shop-eu"), "shop:1");

  replicas[0].proxy.Partition();
  EXPECT_THAT(
      MakeReplicaClient(0).PutVariant(MakePutVariantRequest("rejected")),
      FailsWith(kUnavailable, ""));
  ABSL_EXPECT_OK(MakeReplicaClient(0).GetMutation(get_request));
  replicas[0].proxy.ClearFaults();
  EXPECT_THAT(RunMutantctlOnReplica(1, {"delete", "mut", "shop"}),
              ExitsWith(0, "deleted"));
  EXPECT_THAT(MakeReplicaClient(2).GetMutation(get_request),
              FailsWith(kNotFound, ""));
  ASSERT_WAIT_UNTIL(
      MakeReplicaClient(0).GetMutation(get_request).status().code(),
      Eq(kNotFound));
  EXPECT_EQ(GetLiveObject(kMutations, "shop"), nullptr);
}

TEST_F(ReplicasTest, RecognizesRequestIdAfterThousandLaterWrites) {
  v1::PutVariantRequest first_request = MakePutVariantRequest("us");
  first_request.set_request_id("first");
  ABSL_ASSERT_OK(MakeReplicaClient(0).PutVariant(first_request));
  client::Client client = MakeReplicaClient(0);
  v1::PutVariantRequest request = MakePutVariantRequest("us");
  for (int i = 1; i <= 1000; ++i) {
    request.set_request_id(absl::StrCat("later-", i));
    (*request.mutable_variant()->mutable_env())["WRITE"] = absl::StrCat(i);
    ABSL_ASSERT_OK(client.PutVariant(request));
  }
  EXPECT_EQ(
      ValueOrThrow(MakeReplicaClient(1).PutVariant(first_request)).outcome(),
      v1::OUTCOME_CREATED);
  EXPECT_EQ(
      GetLiveObject(kMutations, "shop")["spec"]["variants"][1]["env"]["WRITE"],
      "1000");
}

TEST_F(ReplicasTest, KeepsAcknowledgedWritesAcrossLeaderFailovers) {
  std::array<std::vector<std::string>, 3> acknowledged_labels;
  std::vector<std::jthread> writers;
  writers.reserve(acknowledged_labels.size());
  for (size_t writer_index = 0; writer_index < 3; ++writer_index) {
    writers.emplace_back([&, writer_index](const std::stop_token& stop) {
      const std::array clients = {MakeReplicaClient(0), MakeReplicaClient(1),
                                  MakeReplicaClient(2)};
      for (size_t i = 0; SleepUnlessStopped(absl::Milliseconds(400), stop);
           ++i) {
        const std::string label = absl::StrCat("w", writer_index, "-", i);
        if (clients.at((writer_index + i) % 3)
                .PutVariant(MakePutVariantRequest(label))
                .ok())
          acknowledged_labels.at(writer_index).push_back(label);
      }
    });
  }

  size_t leader_index = WaitForLeader();
  replicas[leader_index].daemon.Kill();
  EXPECT_LT(MeasureReconcileLatency(leader_index + 1, "after-crash"),
            absl::Seconds(20));
  replicas[leader_index].daemon.Start();

  leader_index = WaitForLeader();
  EXPECT_EQ(replicas[leader_index].daemon.Stop(), 0);
  EXPECT_LT(MeasureReconcileLatency(leader_index + 1, "after-stop"),
            absl::Seconds(3));
  replicas[leader_index].daemon.Start();

  leader_index = WaitForLeader();
  replicas[leader_index].daemon.process().SendSignal(SIGSTOP);
  GetBaseContainer(shop)["image"] = "shop:2";
  EXPECT_THAT(RunMutantctlOnReplica((leader_index + 1) % 3,
                                    {"apply", "-f", "-", "--timeout=1s"},
                                    PrintJson(shop)),
              ExitsWith(0, "configured"));
  ASSERT_WAIT_UNTIL(GetDeploymentImage("shop-eu"), Eq("shop:2"));
  const std::string leader_only_paths = "/(deployments|secrets|status|events)";
  const int write_count_before_resume =
      replicas[leader_index].proxy.CountWrites(leader_only_paths);
  replicas[leader_index].daemon.process().SendSignal(SIGCONT);
  writers.clear();

  EXPECT_THAT(RunMutantctlOnReplica(leader_index, {"wait", "mut", "shop"}),
              ExitsWith(0, "ready"));
  EXPECT_EQ(replicas[leader_index].proxy.CountWrites(leader_only_paths),
            write_count_before_resume);
  const std::vector<std::string> deployments = ListObjectNames(kDeployments);
  for (const std::vector<std::string>& labels : acknowledged_labels) {
    EXPECT_THAT(labels, SizeIs(Ge(5)));
    for (const std::string& label : labels)
      EXPECT_THAT(deployments, Contains("shop-" + label));
  }
}

using ServiceAccountTest = ClusterTest;

TEST_F(ServiceAccountTest, AuthorizesCallsWithKubernetesRbac) {
  StartDaemonWithoutProxy();
  ASSERT_THAT(ApplyManifest(MakeMutationManifest("shop"), {"--wait"}),
              ExitsWith(0, "ready"));
  ApplyManifest(MakeMutationManifest("other"));
  RunKubectl({"create", "serviceaccount", "ci"});
  RunKubectl({"create", "role", "ci", "--verb=get,watch,update",
              "--resource=mutations", "--resource-name=shop",
              "--resource-name=new"});
  RunKubectl({"create", "rolebinding", "ci", "--role=ci",
              absl::StrCat("--serviceaccount=", ns, ":ci")});
  const std::string token = RunKubectl({"create", "token", "ci"});
  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", "eu", "--image", "shop:2",
                            "--wait"},
                           "", token),
              ExitsWith(0, "ready"));
  EXPECT_THAT(RunMutantctl({"history", "mut", "shop"}, "", token),
              ExitsWith(0, ns + ":ci"));
  EXPECT_THAT(RunMutantctl({"get", "mut", "other"}, "", token),
              ExitsWith(1, "may not get mutations other"));
  EXPECT_THAT(RunMutantctl({"get", "mut"}, "", token),
              ExitsWith(1, "may not list"));
  EXPECT_THAT(RunMutantctl({"delete", "mut", "shop"}, "", token),
              ExitsWith(1, "may not delete"));
  EXPECT_THAT(RunMutantctl({"apply", "-f", "-"},
                           PrintJson(MakeMutationManifest("new")), token),
              ExitsWith(1, "may not create"));
  EXPECT_THAT(RunMutantctl({"token", "rotate", "shop"}, "", token),
              ExitsWith(1, "may not get secrets shop-secret"));
  EXPECT_THAT(RunMutantctl({"backup", "-"}, "", token),
              ExitsWith(1, "in all namespaces"));
  RunKubectl({"create", "serviceaccount", "writer"});
  RunKubectl(
      {"create", "role", "writer", "--verb=create", "--resource=mutations"});
  RunKubectl({"create", "rolebinding", "writer", "--role=writer",
              absl::StrCat("--serviceaccount=", ns, ":writer")});
  EXPECT_THAT(
      RunMutantctl({"apply", "-f", "-"}, PrintJson(MakeMutationManifest("new")),
                   RunKubectl({"create", "token", "writer"})),
      ExitsWith(0, "the resource is stored, but its state is unknown"));
  EXPECT_THAT(RunMutantctl({"get", "mut", "shop"}, "", "e30.e30.e30"),
              ExitsWith(1, "the token is missing or invalid"));
}

}  // namespace
}  // namespace mutant
