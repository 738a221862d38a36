// Tests who may remove a variant, with the real kubectl and Helm.

#include <csignal>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"
#include "tests/e2e/ownership/appliers.h"

namespace mutant {
namespace {

using ::testing::UnorderedElementsAre;

class OwnershipTest : public ClusterTest {
 protected:
  void SetUp() override { StartDaemonViaProxy(); }

  void AddVariantThroughApi(const std::string& label) {
    RunKubectl({"wait", "--for=condition=Ready", "mut/shop"});
    ASSERT_THAT(RunMutantctl({"variant", "set", "shop", label, "--wait"}),
                ExitsWith(0, "ready"));
  }

  // Returns the UID of each Deployment, once mutantd is idle.
  StringMap GetDeploymentUids() {
    WaitForWritesToStop();
    StringMap uids;
    for (const std::string& name : ListObjectNames(kDeployments))
      uids[name] = GetLiveUid(kDeployments, name);
    return uids;
  }

  void ApplyServerSide() {
    RunKubectl({"apply", "--server-side", "--force-conflicts", "-f", "-"},
               PrintJson(shop));
  }

  Json shop = MakeMutationManifest("shop", "[{label: eu, instances: 1}]");
};

TEST_F(OwnershipTest, KeepsApiVariantOnEveryKubectlApplyAndNamesRemovers) {
  ApplyWithKubectl(shop);
  AddVariantThroughApi("t1");
  AddVariantThroughApi("t2");
  const StringMap uids = GetDeploymentUids();
  for (std::vector<std::string> command : std::vector<std::vector<std::string>>{
           {"apply"},
           {"replace"},
           {"apply", "--server-side", "--force-conflicts"}}) {
    command.insert(command.end(), {"-f", "-"});
    RunKubectl(command, PrintJson(shop));
    EXPECT_EQ(GetDeploymentUids(), uids) << command[1];
  }

  PatchWithKubectl("mut/shop", "[{op: remove, path: /spec/variants/1}]");
  ASSERT_WAIT_UNTIL(GetStoredVariantLabels("shop"), ElementsAre("eu", "t2"));
  WaitForWritesToStop();
  shop["spec"]["variants"].clear();
  ApplyServerSide();
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments), ElementsAre("shop-t2"));
  RunMutantctl({"variant", "rm", "shop", "t2"});
  ASSERT_WAIT_UNTIL(
      ListEventSummaries(),
      ::testing::IsSupersetOf({HasSubstr("VariantsKept: kubectl"),
                               HasSubstr("kubectl-patch removed variant t1"),
                               HasSubstr("kubectl removed variant eu"),
                               HasSubstr("admin removed variant t2")}));
}

TEST_F(OwnershipTest, KeepsApiVariantOfMutantDeployment) {
  shop["kind"] = "MutantDeployment";
  shop["spec"]["mutations"] = shop["spec"]["variants"];
  shop["spec"].erase("variants");
  ApplyWithKubectl(shop);
  PatchWithKubectl(
      "mutantdeployment/shop",
      "[{op: add, path: /spec/mutations/-, value: {label: t1, instances: 1}}]");
  const StringMap uids = GetDeploymentUids();
  ASSERT_THAT(uids, SizeIs(2));
  ApplyWithKubectl(shop);
  EXPECT_EQ(GetDeploymentUids(), uids);
}

TEST_F(OwnershipTest, RestoresNoVariantThatMatrixGenerates) {
  ApplyWithKubectl(shop);
  AddVariantThroughApi("small");
  shop["spec"]["matrix"]["env"]["SIZE"].push_back("small");
  ApplyWithKubectl(shop);
  ASSERT_WAIT_UNTIL(GetStoredVariantLabels("shop"), ElementsAre("eu"));
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"),
                    Eq("Ready: 2/2 variants ready"));
}

TEST_F(OwnershipTest, KeepsApiVariantWhenVersionsDuringDowntimeAreCompacted) {
  ApplyWithKubectl(shop);
  AddVariantThroughApi("t1");
  const StringMap uids = GetDeploymentUids();
  daemon.process().SendSignal(SIGSTOP);
  ApplyWithKubectl(shop);
  PatchWithKubectl(
      "mut/shop",
      "[{op: replace, path: /spec/variants/0/instances, value: 2}]");
  proxy.InjectFault({.request_pattern = "resourceVersionMatch=Exact",
                     .count = 100,
                     .status = 410});
  RestartWithoutStoreOrLease();
  ASSERT_WAIT_UNTIL(GetDeploymentField("shop-eu", "/spec/replicas"), Eq(2));
  EXPECT_EQ(GetDeploymentUids(), uids);
}

TEST_F(OwnershipTest, HandsVariantsToApiWithRuntimeVariants) {
  ApplyWithKubectl(shop);
  AddVariantThroughApi("t1");
  const StringMap uids = GetDeploymentUids();
  shop["spec"].erase("variants");
  shop["metadata"]["annotations"] = {
      {"mutantops.neiam.org/runtime-variants", "true"},
      {"argocd.argoproj.io/tracking-id", "x"}};
  ApplyWithKubectl(shop);
  EXPECT_EQ(GetDeploymentUids(), uids);
  EXPECT_THAT(RunMutantctl({"variant", "rm", "shop", "eu", "--wait"}),
              ExitsWith(0, ""));
  EXPECT_THAT(ListObjectNames(kDeployments), ElementsAre("shop-t1"));
}

TEST_F(OwnershipTest, KeepsVariantsWhenFluxTakesOverFieldsOfKubectlPatch) {
  shop["spec"].erase("variants");
  shop["metadata"]["annotations"]["mutantops.neiam.org/runtime-variants"] =
      "true";
  RunKubectl({"apply", "--server-side", "--field-manager=kustomize-controller",
              "-f", "-"},
             PrintJson(shop));
  AddVariantThroughApi("t1");
  AddVariantThroughApi("t2");
  PatchWithKubectl(
      "mut/shop",
      "[{op: replace, path: /spec/variants/0/instances, value: 2}]");
  const StringMap uids = GetDeploymentUids();
  ASSERT_WAIT_UNTIL(MutationWriter(proxy.url())
                        .Apply({"kustomize-controller", Applier::kFluxApply},
                               GetLiveObject(kMutations, "shop"), shop, shop),
                    Ne(nullptr));
  EXPECT_EQ(GetDeploymentUids(), uids);
  EXPECT_EQ(GetDeploymentField("shop-t1", "/spec/replicas"), 2);
}

TEST_F(OwnershipTest, UpgradesHelmReleaseAndKeepsApiVariant) {
  const TempDirectory chart;
  chart.WriteFile("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
  shop["metadata"]["labels"]["app.kubernetes.io/instance"] = "shop";
  const auto upgrade_release = [&] {
    chart.WriteFile("templates/shop.yaml", PrintIndentedJson(shop));
    return RunHelm({"upgrade", "--install", "shop", chart.path()});
  };
  ASSERT_THAT(upgrade_release(), ExitsWith(0, "deployed"));
  AddVariantThroughApi("t1");
  const StringMap uids = GetDeploymentUids();
  GetBaseContainer(shop)["image"] = "shop:2";
  ASSERT_THAT(upgrade_release(), ExitsWith(0, "deployed"));
  EXPECT_EQ(GetDeploymentUids(), uids);
  EXPECT_EQ(GetDeploymentImage("shop-t1"), "shop:2");
}

TEST_F(OwnershipTest, ResumesAfterServerSideApplyWithoutPauseAnnotation) {
  shop["metadata"]["annotations"]["mutantops.neiam.org/paused"] = "true";
  ApplyServerSide();
  RunKubectl({"wait", "--for=condition=Paused", "mut/shop"});
  shop["metadata"].erase("annotations");
  ApplyServerSide();
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), StartsWith("Ready"));
}

TEST_F(OwnershipTest, KeepsLaterVariantsOnFullRollbackUnlessPruned) {
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  AddVariantThroughApi("paying");
  const auto roll_back = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"rollback", "mut", "shop", "--to=1", "--all"});
    return RunMutantctl(std::move(flags));
  };
  EXPECT_THAT(roll_back({"--dry-run"}), ExitsWith(0, "kept variant paying"));
  EXPECT_THAT(roll_back({"--wait"}), ExitsWith(0, "kept variant paying"));
  EXPECT_THAT(roll_back({"--prune", "--dry-run"}),
              ExitsWith(0, "would be deleted: shop-paying"));
  EXPECT_THAT(GetStoredVariantLabels("shop"),
              UnorderedElementsAre("eu", "paying"));
  EXPECT_THAT(roll_back({"--prune", "--wait"}),
              ExitsWith(0, "1/1 variants ready"));
}

}  // namespace
}  // namespace mutant
