// Tests missing, outdated and recreated CRDs, and a switch to another cluster.
#include <memory>
#include <string>

#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

class InstallationTest : public ClusterTest {
 protected:
  InstallationTest()
      : ClusterTest(std::make_unique<ControlPlane>(
            ControlPlane::Options{.run_controllers = false, .crds = ""})) {}

  std::string bundled_crds =
      RunCommandOrThrow({{GetBuildOutputPath("server/mutantd"), "crds"}});
  std::string published_crds =
      ValueOrThrow(ReadFile("tests/e2e/published/neiam.org.yaml"));
  Json shop = MakeMutationManifest("shop", "[{label: eu, instances: 1}]");
};

TEST_F(InstallationTest, ReportsMissingCrdWithoutBlockingOtherKinds) {
  StartDaemonViaProxy();
  EXPECT_THAT(
      ApplyManifest(shop),
      ExitsWith(0, "has no CRD for Mutation; install it with: mutantd crds"));
  control_plane.InstallCrds(bundled_crds);
  RunKubectl({"delete", "crd", "mutantdeployments.neiam.org"});
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments), ElementsAre("shop-eu"));
}

TEST_F(InstallationTest, SupportsPublishedCrdsWithoutWriteLoop) {
  control_plane.InstallCrds(published_crds);
  StartDaemonViaProxy();
  ASSERT_THAT(ApplyManifest(shop), ExitsWith(0, "created"));
  Json mutant_deployment = MakeMutationManifest("declared");
  mutant_deployment["kind"] = "MutantDeployment";
  mutant_deployment["spec"] = {
      {"deployment", GetBaseDeployment(mutant_deployment)},
      {"mutations", ParseYamlValue("[{label: a}]")}};
  ASSERT_THAT(ApplyManifest(mutant_deployment), ExitsWith(0, "created"));

  // Two custom resources, two Deployments, two ownership records, one Secret
  // and
  // one status update.
  EXPECT_EQ(WaitForWritesToStop(), 8);
  EXPECT_EQ(GetLiveObject(kMutations, "shop")["status"]["summary"],
            "0/1 variants ready");
  EXPECT_EQ(GetStoredManifest("declared", "md")["status"]["summary"],
            "0/1 variants ready");
  EXPECT_THAT(ListObjectNames(kMutantDeployments), ElementsAre("declared"));

  // Upgrading to the bundled CRDs adds the remaining status fields.
  control_plane.InstallCrds(bundled_crds);
  daemon.Kill();
  daemon.Start();
  RunKubectl(
      {"wait", "--for=condition=Reconciling", "mut/shop", "md/declared"});
  EXPECT_EQ(WaitForWritesToStop("/deployments"), 2);
}

TEST_F(InstallationTest, ReportsFieldUnknownToOlderCrd) {
  control_plane.InstallCrds(
      absl::StrReplaceAll(published_crds, {{" env:", " environment:"}}));
  StartDaemonViaProxy();
  shop["spec"]["variants"][0]["env"]["A"] = "b";
  EXPECT_THAT(ApplyManifest(shop),
              AllOf(ExitsWith(1, R"(unknown field "spec.variants[0].env")"),
                    ExitsWith(1, "mutantd crds")));
  control_plane.InstallCrds(bundled_crds);
  ASSERT_WAIT_UNTIL(
      GetDeploymentField("shop-eu",
                         "/spec/template/spec/containers/0/env/0/value"),
      Eq("b"));
}

TEST_F(InstallationTest, KeepsStoredResourcesWhenCrdIsDeleted) {
  control_plane.InstallCrds(bundled_crds);
  StartDaemonViaProxy();
  ASSERT_THAT(ApplyManifest(shop), ExitsWith(0, "created"));
  ASSERT_WAIT_UNTIL(GetStoredManifest("shop")["status"]["variants"], SizeIs(1));
  RunKubectl({"delete", "crd", "mutations.neiam.org"});
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("CrdMissing"));
  EXPECT_THAT(GetListAt(GetStoredManifest("shop"), {"status", "variants"}),
              IsEmpty());
  control_plane.InstallCrds(bundled_crds);
  ASSERT_WAIT_UNTIL(
      GetProgressSummary("shop"),
      AllOf(HasSubstr("OtherCluster"), HasSubstr("--adopt-cluster")));
  EXPECT_THAT(ListObjectNames(kMutations), IsEmpty());
}

TEST_F(InstallationTest, PausesSyncUntilDifferentClusterIsAdopted) {
  control_plane.InstallCrds(bundled_crds);
  ControlPlane original_cluster({.run_controllers = false});
  RunCommandOrThrow(
      original_cluster.MakeKubectlCommand({"create", "namespace", ns}));
  daemon.Start({"--kubeconfig", original_cluster.kubeconfig()});
  ASSERT_THAT(ApplyManifest(shop), ExitsWith(0, "created"));
  ASSERT_EQ(daemon.Stop(), 0);

  ApplyWithKubectl(
      MakeMutationManifest("unsynced", "[{label: a, instances: 1}]"));
  StartDaemonViaProxy();
  EXPECT_THAT(ApplyManifest(MakeMutationManifest("new")),
              ExitsWith(0, "sync is paused"));
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("OtherCluster"));
  EXPECT_EQ(WaitForWritesToStop(), 0);
  EXPECT_EQ(GetStoredManifest("unsynced"), nullptr);

  ASSERT_EQ(daemon.Stop(), 0);
  StartDaemonViaProxy({"--adopt-cluster"});
  ASSERT_WAIT_UNTIL(ListObjectNames(kMutations),
                    ElementsAre("new", "shop", "unsynced"));
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments),
                    ElementsAre("shop-eu", "unsynced-a"));
}

TEST_F(InstallationTest, IdentifiesClusterByNamespaceWhenCrdReadIsForbidden) {
  control_plane.InstallCrds(bundled_crds);
  ControlPlane original_cluster({.run_controllers = false});
  RunCommandOrThrow(
      original_cluster.MakeKubectlCommand({"create", "namespace", ns}));
  original_cluster.CreateChartServiceAccountToken(
      ns, "Mutation,MutantDeployment,ControllerState");
  const Json user = {{"token", original_cluster.admin_token()},
                     {"as", "system:serviceaccount:" + ns + ":mutantd"}};
  daemon.Start({"--kubeconfig",
                original_cluster.WriteKubeconfig("account", user),
                "--namespaces", ns});
  ASSERT_THAT(ApplyManifest(shop).standard_error, IsEmpty());
  ASSERT_EQ(daemon.Stop(), 0);

  daemon.Start({"--kubeconfig",
                control_plane.WriteKubeconfig(
                    "account", {{"token", CreateNamespacedToken()}}),
                "--namespaces", ns});
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"),
                    HasSubstr("Namespace " + ns + " is not the one"));
}

}  // namespace
}  // namespace mutant
