// Tests coexistence with other controllers and other mutantd instances.
#include <csignal>
#include <string>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

constexpr char kSetPausedAnnotation[] = "mutantops.neiam.org/paused=true";
constexpr char kRemovePausedAnnotation[] = "mutantops.neiam.org/paused-";

class CoexistenceTest : public ClusterTest {
 protected:
  void StartDaemonAndApplyShop() {
    StartDaemonViaProxy();
    ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  }
  void ApplyImage(const std::string& image) {
    GetBaseContainer(shop)["image"] = image;
    ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  }
  void ScaleDeployment(int replicas) {
    RunKubectl(
        {"scale", "deployment/shop-eu", absl::StrCat("--replicas=", replicas)});
  }
  Json GetReplicaCount() {
    return GetDeploymentField("shop-eu", "/spec/replicas");
  }

  Json shop = MakeMutationManifest("shop", "[{label: eu, instances: 1}]");
};

TEST_F(CoexistenceTest, PreservesReplicaCountSetByAutoscaler) {
  StartDaemonAndApplyShop();
  RunKubectl({"autoscale", "deployment/shop-eu", "--max=20"});
  // Simulate the HPA controller, scaling often enough to trigger drift backoff
  // if the changes counted as drift.
  for (const int replicas : {5, 2, 3, 4, 6, 7, 8, 9}) {
    ScaleDeployment(replicas);
    ASSERT_WAIT_UNTIL(
        GetStoredManifest("shop")["status"]["variants"][0]["readyReplicas"],
        Eq(replicas));
  }
  ApplyImage("shop:2");
  EXPECT_EQ(GetReplicaCount(), 9);
  EXPECT_THAT(ListEventSummaries(), IsEmpty());

  ASSERT_THAT(RunMutantctl({"variant", "set", "shop", "eu", "--instances", "0",
                            "--wait"}),
              ExitsWith(0, ""));
  EXPECT_EQ(GetReplicaCount(), 0);
  ASSERT_THAT(RunMutantctl({"variant", "set", "shop", "eu", "--instances", "2",
                            "--wait"}),
              ExitsWith(0, ""));
  EXPECT_EQ(GetReplicaCount(), 2);
  ScaleDeployment(4);
  RunKubectl({"delete", "hpa", "shop-eu"});
  ASSERT_WAIT_UNTIL(GetReplicaCount(), Eq(2));
}

TEST_F(CoexistenceTest, PreservesZeroReplicasSetByAutoscaler) {
  StartDaemonAndApplyShop();
  RunKubectl({"autoscale", "deployment/shop-eu", "--max=20"});
  WaitForWritesToStop();
  ScaleDeployment(0);
  WaitForWritesToStop();
  ApplyImage("shop:2");
  EXPECT_EQ(GetReplicaCount(), 0);
}

TEST_F(CoexistenceTest, NeitherLosesNorRestoresPauseOnRolloutUndo) {
  StartDaemonAndApplyShop();
  ApplyImage("shop:2");
  const auto undo_rollout = [&] {
    RunKubectl({"rollout", "undo", "deployment/shop-eu"});
    WaitForWritesToStop();
  };
  RunKubectl({"annotate", "deployment/shop-eu", kSetPausedAnnotation});
  WaitForWritesToStop();
  undo_rollout();
  EXPECT_EQ(GetDeploymentImage("shop-eu"), "shop:1");

  // The ReplicaSet of shop:1 now has a copy of the annotation.
  RunKubectl({"annotate", "deployment/shop-eu", kRemovePausedAnnotation});
  ASSERT_WAIT_UNTIL(GetDeploymentImage("shop-eu"), Eq("shop:2"));
  WaitForWritesToStop();
  undo_rollout();
  EXPECT_EQ(GetDeploymentImage("shop-eu"), "shop:2");
}

TEST_F(CoexistenceTest, RollsOutOnceOnKubectlRolloutRestart) {
  StartDaemonAndApplyShop();
  RunKubectl({"rollout", "restart", "deployment/shop-eu"});
  RunKubectl({"rollout", "status", "deployment/shop-eu"});
  WaitForWritesToStop();
  EXPECT_NE(GetDeploymentField("shop-eu",
                               "/spec/template/metadata/annotations/"
                               "kubectl.kubernetes.io~1restartedAt"),
            nullptr);
  EXPECT_EQ(GetDeploymentField(
                "shop-eu",
                "/metadata/annotations/deployment.kubernetes.io~1revision"),
            "2");
  EXPECT_THAT(ListEventSummaries(), IsEmpty());
}

TEST_F(CoexistenceTest, SuspendsWritesWhileChildOrParentIsPaused) {
  StartDaemonAndApplyShop();
  RunKubectl({"annotate", "deployment/shop-eu", kSetPausedAnnotation});
  ScaleDeployment(3);
  ASSERT_WAIT_UNTIL(GetVariantStateSummary("shop", "eu"), HasSubstr("paused"));
  GetBaseContainer(shop)["image"] = "shop:2";
  EXPECT_THAT(ApplyManifest(shop),
              ExitsWith(0, "not applied: variant \"eu\": update is blocked"));
  EXPECT_EQ(GetReplicaCount(), 3);
  RunKubectl({"annotate", "deployment/shop-eu", kRemovePausedAnnotation});
  ASSERT_WAIT_UNTIL(GetDeploymentField("shop-eu", kImagePointer), Eq("shop:2"));

  RunKubectl({"annotate", "mut/shop", kSetPausedAnnotation});
  RunKubectl({"wait", "--for=condition=Paused", "mut/shop"});
  ScaleDeployment(4);
  RunMutantctl({"variant", "set", "shop", "us"});
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("Paused"));
  EXPECT_THAT(RunMutantctl({"delete", "mut", "shop"}),
              ExitsWith(1, "is paused"));
  WaitForWritesToStop();
  EXPECT_EQ(GetReplicaCount(), 4);
  RunKubectl({"annotate", "mut/shop", kRemovePausedAnnotation});
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments),
                    ElementsAre("shop-eu", "shop-us"));
  ASSERT_WAIT_UNTIL(GetReplicaCount(), Eq(1));
}

TEST_F(CoexistenceTest, BacksOffAndReportsRepeatedDrift) {
  StartDaemonAndApplyShop();
  const kube::ApiRequest scale_request = kube::MakePatchRequest(
      kDeployments, {{"metadata", {{"namespace", ns}, {"name", "shop-eu"}}},
                     {"spec", {{"replicas", 0}}}});
  ASSERT_WAIT_UNTIL((ValueOrThrow(control_plane.client().Send(scale_request)),
                     GetProgressSummary("shop")),
                    HasSubstr("Fighting"));
  ASSERT_WAIT_UNTIL(ListEventSummaries(), Contains(HasSubstr("Fighting")));
  ASSERT_WAIT_UNTIL(GetReplicaCount(), Eq(1));
}

TEST_F(CoexistenceTest, ReportsExceededQuotaAndRecovers) {
  RunKubectl(
      {"create", "quota", "limits", "--hard=count/deployments.apps=1,pods=1"});
  RunKubectl({"wait", "--for=jsonpath={.status.used.pods}=0", "quota/limits"});
  StartDaemonAndApplyShop();
  RunMutantctl({"variant", "set", "shop", "eu", "--instances", "2"});
  RunMutantctl({"variant", "set", "shop", "us", "--instances", "0"});
  ASSERT_WAIT_UNTIL(
      GetVariantStateSummary("shop", "eu"),
      AllOf(HasSubstr("Progressing"), HasSubstr("exceeded quota")));
  ASSERT_WAIT_UNTIL(
      GetVariantStateSummary("shop", "us"),
      AllOf(HasSubstr("Progressing"), HasSubstr("exceeded quota")));
  RunKubectl({"delete", "quota", "limits"});
  ASSERT_WAIT_UNTIL(GetVariantStateSummary("shop", "us"), Eq("Ready: "));
}

TEST_F(CoexistenceTest, IsolatesErrorsOfMissingOrTerminatingNamespace) {
  const std::string missing_namespace = ns + "-missing";
  const std::string terminating_namespace = ns + "-terminating";
  ValueOrThrow(control_plane.client().Send(kube::MakeCreateRequest(
      kNamespaces, {{"metadata",
                     {{"name", terminating_namespace},
                      {"finalizers", {"example.com/keep"}}}}})));
  RunKubectl({"delete", "namespace", terminating_namespace, "--wait=false"});
  daemon.Start(
      {"--kubeconfig", control_plane.kubeconfig(), "--only", "unique"});
  const Json manifest =
      MakeMutationManifest("unique", "[{label: a, instances: 0}]");
  const auto apply_in_namespace = [&](const std::string& target_namespace) {
    return mutant::RunCommand(daemon.MakeMutantctlCommand(
        {"apply", "-f", "-", "-n", target_namespace}, PrintJson(manifest)));
  };

  EXPECT_THAT(apply_in_namespace(missing_namespace),
              ExitsWith(0, "not applied: namespaces \"" + missing_namespace +
                               "\" not found"));
  EXPECT_THAT(apply_in_namespace(terminating_namespace),
              ExitsWith(0, "because it is being terminated"));
  EXPECT_THAT(ApplyManifest(manifest, {"--wait"}), ExitsWith(0, "ready"));
  RunKubectl({"create", "namespace", missing_namespace});
  EXPECT_THAT(mutant::RunCommand(daemon.MakeMutantctlCommand(
                  {"wait", "mut", "unique", "-n", missing_namespace})),
              ExitsWith(0, "ready"));
}

TEST_F(CoexistenceTest, ReconcilesWhileRequestsOfOtherResourcesHang) {
  StartDaemonViaProxy();
  proxy.InjectFault(
      {.request_pattern = "^POST .*/secrets", .count = 12, .hang = true});
  std::string hanging_manifests;
  for (int i = 0; i < 12; ++i)
    hanging_manifests +=
        PrintJson(MakeMutationManifest(absl::StrCat("hanging", i))) + "\n";
  RunMutantctl({"apply", "-f", "-", "--timeout", "1s"}, hanging_manifests);
  ASSERT_WAIT_UNTIL(proxy.CountWrites("/secrets"), Eq(12));
  EXPECT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  EXPECT_THAT(ListObjectNames(kSecrets), ElementsAre("shop-secret"));
}

TEST_F(CoexistenceTest, WritesOnlyWhileLeader) {
  Daemon leader;
  leader.Start(
      {"--kubeconfig", control_plane.kubeconfig(), "--namespaces", ns});
  ApplyWithKubectl(shop);
  RunKubectl({"wait", "--for=condition=Ready", "mut/shop"});
  StartDaemonViaProxy();
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("Ready"));
  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", "us"}, "",
                           GetMutationToken("shop")),
              ExitsWith(0, "created"));
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"),
                    HasSubstr("Standby: another mutantd"));
  EXPECT_EQ(WaitForWritesToStop(), 0);

  // A restart with the same data directory reacquires the Lease without waiting
  // for it to expire.
  leader.Kill();
  leader.Start();
  ASSERT_WAIT_UNTIL(leader.GetLog().rfind(R"("holding the lease")") >
                        leader.GetLog().rfind(R"("serving")"),
                    Eq(true));
  EXPECT_THAT(leader.GetLog(), Not(HasSubstr("not holding")));

  // A suspended leader loses the Lease, and becomes a standby when it resumes.
  leader.process().SendSignal(SIGSTOP);
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments),
                    ElementsAre("shop-eu", "shop-us"));
  leader.process().SendSignal(SIGCONT);
  ASSERT_WAIT_UNTIL(leader.GetLog(), HasSubstr("another mutantd"));
  EXPECT_EQ(daemon.Stop(), 0);
  EXPECT_THAT(mutant::RunCommand(leader.MakeMutantctlCommand(
                  {"variant", "set", "shop", "asia", "--wait", "-n", ns})),
              ExitsWith(0, "ready"));
  EXPECT_EQ(leader.Stop(), 0);
  EXPECT_EQ(GetLiveObject(kLeases, "mutantd")["spec"]["holderIdentity"], "");
}

TEST_F(CoexistenceTest, ServesOnlyConfiguredScope) {
  ApplyWithKubectl(MakeMutationManifest("other", "[{label: a, instances: 0}]"));
  StartDaemonViaProxy({"--only", "shop", "--kinds", "mut"});
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  EXPECT_THAT(ListObjectNames(kDeployments), ElementsAre("shop-eu"));
  EXPECT_THAT(proxy.GetRequests("mutantdeployments"), IsEmpty());
  EXPECT_THAT(ApplyManifest(MakeMutationManifest("other")),
              ExitsWith(1, "--only"));
  EXPECT_THAT(mutant::RunCommand(daemon.MakeMutantctlCommand(
                  {"apply", "-f", "-", "-n", "elsewhere"}, PrintJson(shop))),
              ExitsWith(1, "--namespaces"));
}

TEST_F(CoexistenceTest, RunsWithNamespacedPermissionsOnly) {
  daemon.Start(
      {"--kubeconfig",
       control_plane.WriteKubeconfig(ns, {{"token", CreateNamespacedToken()}}),
       "--namespaces", ns});
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  EXPECT_THAT(RunMutantctl({"token", "rotate", "shop"}), ExitsWith(0, ""));
  ScaleDeployment(3);
  ASSERT_WAIT_UNTIL(ListEventSummaries(), Contains(HasSubstr("Repaired")));
  GetBaseContainer(shop)["image"] = "crashes";
  ApplyManifest(shop);
  ASSERT_WAIT_UNTIL(GetVariantStateSummary("shop", "eu"),
                    HasSubstr("exit code 3"));
  EXPECT_THAT(RunMutantctl({"describe", "mut", "shop"}).standard_output,
              Not(HasSubstr("forbidden")));
  daemon.Kill();
  RunKubectl({"delete", "mut", "shop"});
  daemon.Start();
  ASSERT_WAIT_UNTIL(GetStoredManifest("shop"), Eq(nullptr));
  EXPECT_THAT(daemon.GetLog(), Not(HasSubstr("forbidden")));
}

}  // namespace
}  // namespace mutant
