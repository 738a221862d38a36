// Tests bidirectional sync between the store and the custom resource.
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

class CustomResourceSyncTest : public ClusterTest {
 protected:
  void SetUp() override { StartDaemonViaProxy(); }

  void ApplyShop() {
    ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  }
  void PutVariantWithApi(const std::string& label, int instances = 0) {
    ABSL_ASSERT_OK(MakeAdminClient().PutVariant(
        ParseProto<v1::PutVariantRequest>(absl::StrCat(
            "{namespace: ", ns, ", mutation: shop, variant: {label: ", label,
            ", instances: ", instances, "}}"))));
  }
  void AddVariantWithKubectl(const std::string& label) {
    PatchWithKubectl("mut/shop",
                     "[{op: add, path: /spec/variants/-, value: {label: " +
                         label + ", instances: 0}}]");
  }
  void PartitionFromCluster() {
    proxy.Partition();
    ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("Unreachable"));
  }
  // Returns each Deployment's UID and generation, which change if it is
  // recreated or its spec is updated.
  std::string GetDeploymentFingerprint() {
    return RunKubectl({"get", "deployments", "-o",
                       "jsonpath={.items[*].metadata['uid','generation']}"});
  }
  std::string GetDatabasePath() {
    return daemon.data_directory() + "/mutantd.db";
  }

  Json shop = MakeMutationManifest("shop", "[{label: eu, instances: 0}]");
};

TEST_F(CustomResourceSyncTest,
       ImportsCustomResourceAndSyncsEditsInBothDirections) {
  ApplyWithKubectl(shop);
  RunKubectl({"wait", "--for=condition=Ready", "mut/shop"});
  EXPECT_THAT(GetStoredVariantLabels("shop"), ElementsAre("eu"));
  EXPECT_EQ(proxy.CountWrites("/mutations/shop\\?"), 0);
  AddVariantWithKubectl("from-kubectl");
  ASSERT_WAIT_UNTIL(GetStoredManifest("shop")["metadata"]["generation"], Eq(2));
  PutVariantWithApi("from-api");
  ASSERT_WAIT_UNTIL(
      ListObjectNames(kDeployments),
      ElementsAre("shop-eu", "shop-from-api", "shop-from-kubectl"));
  EXPECT_TRUE(
      GetValueAt(GetLiveObject(kMutations, "shop"), {"metadata", "annotations"})
          .contains("kubectl.kubernetes.io/last-applied-configuration"));
}

TEST_F(CustomResourceSyncTest, AcceptsMutantDeploymentFromApiAndKubectl) {
  shop["kind"] = "MutantDeployment";
  shop["spec"].erase("variants");
  shop["spec"]["mutations"] = ParseYamlValue("[{label: eu}, {instances: 1}]");
  GetBaseDeployment(shop)["spec"]["replicas"] = 2;
  ApplyWithKubectl(shop);
  ASSERT_WAIT_UNTIL(
      GetLiveObject(kMutantDeployments, "shop")["status"]["summary"],
      Eq("1/2 variants ready"));
  EXPECT_EQ(GetLiveObject(kMutantDeployments,
                          "shop")["status"]["variants"][1]["state"],
            "Invalid");
  EXPECT_EQ(GetDeploymentField("shop-eu", "/spec/replicas"), 2);
  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", "us"}),
              ExitsWith(1, "does not exist"));

  shop["spec"]["mutations"] = ParseYamlValue("[{label: us, instances: 0}]");
  EXPECT_THAT(ApplyManifest(shop, {"--wait", "--prune"}),
              ExitsWith(0, "mutantdeployment/shop is ready"));
  EXPECT_THAT(ListObjectNames(kDeployments), ElementsAre("shop-us"));
  EXPECT_THAT(ListObjectNames(kSecrets), IsEmpty());
}

TEST_F(CustomResourceSyncTest, ReportsInvalidCustomResourceWithoutPruning) {
  ApplyShop();
  PatchWithKubectl("mut/shop",
                   "[{op: replace, path: /spec/deployment, value: {}}]");
  RunKubectl({"wait", "--for=condition=Stalled", "mut/shop"});
  EXPECT_THAT(GetProgressSummary("shop"),
              HasSubstr("spec.deployment.metadata.name: is required"));
  RunKubectl({"patch", "mut/shop", "--type=merge", "-p",
              R"({"spec": {"deployment": {"huge": 9007199254740993}}})"});
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("cannot be stored"));
  EXPECT_THAT(ListObjectNames(kDeployments), ElementsAre("shop-eu"));
  PatchWithKubectl("mut/shop", "[{op: remove, path: /spec/deployment/huge}]");
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("Invalid"));
  EXPECT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
}

TEST_F(CustomResourceSyncTest, MergesConcurrentEditsAndPrefersStoreOnConflict) {
  ApplyShop();
  PartitionFromCluster();
  PutVariantWithApi("eu", 1);
  PutVariantWithApi("from-api");
  PatchWithKubectl(
      "mut/shop",
      "[{op: replace, path: /spec/variants/0/instances, value: 2}]");
  AddVariantWithKubectl("from-kubectl");
  proxy.ClearFaults();
  ASSERT_WAIT_UNTIL(
      ListObjectNames(kDeployments),
      ElementsAre("shop-eu", "shop-from-api", "shop-from-kubectl"));
  ASSERT_WAIT_UNTIL(GetDeploymentField("shop-eu", "/spec/replicas"), Eq(1));
  EXPECT_EQ(GetStoredManifest("shop")["spec"],
            GetLiveObject(kMutations, "shop")["spec"]);
  ASSERT_WAIT_UNTIL(ListEventSummaries(),
                    Contains(AllOf(HasSubstr("MergeConflict"),
                                   HasSubstr("spec.variants[eu].instances"))));
}

TEST_F(CustomResourceSyncTest, PrintsManifestThatKubectlAccepts) {
  ApplyShop();
  Json printed_manifest = ParseJsonOrNull(
      RunMutantctl({"get", "mut", "shop", "-o", "json"}).standard_output);
  printed_manifest["spec"]["variants"].push_back(
      {{"label", "from-kubectl"}, {"instances", 1}});
  ApplyWithKubectl(printed_manifest);
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments),
                    Contains("shop-from-kubectl"));
  ASSERT_THAT(RunMutantctl({"variant", "rm", "shop", "from-kubectl", "--wait"}),
              ExitsWith(0, "deleted"));
  EXPECT_THAT(ListObjectNames(kDeployments),
              Not(Contains("shop-from-kubectl")));
}

TEST_F(CustomResourceSyncTest, ReportsRemovalAsPendingWhileDeploymentIsPaused) {
  ApplyShop();
  RunKubectl(
      {"annotate", "deployment", "shop-eu", "mutantops.neiam.org/paused=true"});
  WaitForWritesToStop();
  EXPECT_THAT(RunMutantctl(
                  {"variant", "rm", "shop", "eu", "--wait", "--timeout", "3s"}),
              ExitsWith(1, "error: "));
  ASSERT_WAIT_UNTIL(GetStoredManifest("shop")["status"]["message"].dump(),
                    HasSubstr("pending deletion, but is paused"));
  RunKubectl(
      {"annotate", "deployment", "shop-eu", "mutantops.neiam.org/paused-"});
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments), Not(Contains("shop-eu")));
}

TEST_F(CustomResourceSyncTest, RecognizesOwnPushAfterLostResponse) {
  ApplyShop();
  proxy.PauseWatches();
  proxy.InjectFault(
      {.request_pattern = "^PUT .*/mutations/shop\\?", .drop_response = true});
  proxy.InjectFault(
      {.request_pattern = "/mutations", .count = 1000, .status = 503});
  PutVariantWithApi("transient");
  ASSERT_WAIT_UNTIL(
      GetLiveObject(kMutations, "shop")["spec"]["variants"].size(), Eq(2));
  ASSERT_THAT(RunMutantctl({"variant", "rm", "shop", "transient"}),
              ExitsWith(0, ""));
  // Exceed the history limit of 50 revisions.
  for (int i = 1; i <= 60; ++i) PutVariantWithApi("eu", i % 2);
  AddVariantWithKubectl("from-kubectl");
  daemon.Kill();
  proxy.ClearFaults();
  daemon.Start();
  ASSERT_WAIT_UNTIL(GetStoredVariantLabels("shop"),
                    ElementsAre("eu", "from-kubectl"));
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments),
                    ElementsAre("shop-eu", "shop-from-kubectl"));
}

TEST_F(CustomResourceSyncTest, ReportsAndRetriesPushDeniedByAdmission) {
  ApplyShop();
  const std::string policy = absl::StrReplaceAll(R"(
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NS}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [neiam.org], apiVersions: [v1], operations: [UPDATE], resources: [mutations]}]
  validations: [{expression: "object.metadata.namespace != 'NS'", message: updates are frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NS}
spec: {policyName: NS, validationActions: [Deny]}
)",
                                                 {{"NS", ns}});
  RunKubectl({"apply", "-f", "-"}, policy);
  ASSERT_WAIT_UNTIL(
      mutant::RunCommand(control_plane.MakeKubectlCommand(
          {"label", "-n", ns, "mut/shop", "a=b", "--dry-run=server"})),
      ExitsWith(1, "frozen"));
  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", "us", "--wait"}),
              ExitsWith(1, "updates are frozen"));
  EXPECT_THAT(ListObjectNames(kDeployments), ElementsAre("shop-eu"));
  RunKubectl({"delete", "-f", "-"}, policy);
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments),
                    ElementsAre("shop-eu", "shop-us"));
}

TEST_F(CustomResourceSyncTest, PrefersCustomResourceDeletionOverPendingEdit) {
  ApplyShop();
  ApplyWithKubectl(MakeMutationManifest("watched"));
  ASSERT_WAIT_UNTIL(GetStoredManifest("watched"), Ne(nullptr));
  RunKubectl({"delete", "mut", "watched"});
  ASSERT_WAIT_UNTIL(GetStoredManifest("watched"), Eq(nullptr));

  PartitionFromCluster();
  PutVariantWithApi("pending");
  daemon.Kill();
  RunKubectl({"delete", "mut", "shop"});
  proxy.ClearFaults();
  daemon.Start();
  ASSERT_WAIT_UNTIL(GetStoredManifest("shop"), Eq(nullptr));
  EXPECT_THAT(ListObjectNames(kMutations), IsEmpty());
}

TEST_F(CustomResourceSyncTest, InfersNoDeletionFromFailedList) {
  ApplyShop();
  daemon.Kill();
  proxy.InjectFault({.request_pattern = "^GET .*/mutations\\?",
                     .count = 1000,
                     .status = 200,
                     .body = "{}"});
  daemon.Start();
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("is not a list"));
  proxy.ClearFaults();
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("Ready"));
  EXPECT_EQ(GetStoredManifest("shop")["metadata"]["generation"], 1);
}

TEST_F(CustomResourceSyncTest,
       RecreatesCustomResourceAfterQueuedDeleteAndCreate) {
  ApplyShop();
  const std::string uid = GetLiveUid(kMutations, "shop");
  const std::string token = GetMutationToken("shop");
  PartitionFromCluster();
  EXPECT_THAT(RunMutantctl({"delete", "mut", "shop", "--timeout", "1s"}),
              ExitsWith(0, "is stored, but not applied"));
  ApplyManifest(shop);
  proxy.ClearFaults();
  ASSERT_THAT(RunMutantctl({"wait", "mut", "shop"}), ExitsWith(0, "ready"));
  EXPECT_NE(GetLiveUid(kMutations, "shop"), uid);
  EXPECT_NE(GetMutationToken("shop"), token);
  EXPECT_THAT(RunMutantctl({"get", "mut", "shop"}, "", token),
              ExitsWith(1, "token"));
}

TEST_F(CustomResourceSyncTest, DeletesCustomResourceCreatedByDelayedRequest) {
  proxy.InjectFault({.request_pattern = "^POST .*/mutations", .hang = true});
  RunMutantctl({"apply", "-f", "-", "--timeout", "100ms"}, PrintJson(shop));
  ASSERT_WAIT_UNTIL(proxy.CountWrites("/mutations"), Eq(1));
  ASSERT_THAT(RunMutantctl({"delete", "mut", "shop"}), ExitsWith(0, "deleted"));
  daemon.Kill();
  daemon.Start();
  proxy.ClearFaults();
  ASSERT_WAIT_UNTIL(proxy.GetRequests("^DELETE .*/mutations/shop").size(),
                    Eq(1));
  ASSERT_WAIT_UNTIL(ListObjectNames(kMutations), IsEmpty());
  EXPECT_EQ(GetStoredManifest("shop"), nullptr);
}

TEST_F(CustomResourceSyncTest, PreservesDeploymentsAndTokenAfterDatabaseLoss) {
  ApplyShop();
  const int write_count = WaitForWritesToStop();
  const std::string initial_fingerprint = GetDeploymentFingerprint();
  const std::string token = GetMutationToken("shop");
  daemon.Kill();
  std::filesystem::remove_all(daemon.data_directory());
  daemon.Start();
  ASSERT_WAIT_UNTIL(RunMutantctl({"get", "mut", "shop"}, "", token),
                    ExitsWith(0, "1/1 variants ready"));
  ASSERT_WAIT_UNTIL(daemon.GetLog().rfind(R"("holding the lease")") >
                        daemon.GetLog().rfind(R"("serving")"),
                    Eq(true));
  EXPECT_EQ(WaitForWritesToStop(), write_count);
  EXPECT_EQ(GetDeploymentFingerprint(), initial_fingerprint);
  EXPECT_EQ(GetMutationToken("shop"), token);
}

TEST_F(CustomResourceSyncTest, ResyncsRestoredBackupAndKeepsNewWrites) {
  ApplyShop();
  PartitionFromCluster();
  PutVariantWithApi("pending",
                    1);  // Included in the backup before it is pushed.
  ASSERT_EQ(daemon.Stop(), 0);
  const std::string backup = ValueOrThrow(ReadFile(GetDatabasePath()));
  proxy.ClearFaults();
  daemon.Start();
  ASSERT_THAT(RunMutantctl({"wait", "mut", "shop"}), ExitsWith(0, ""));
  PutVariantWithApi("pending", 0);
  PutVariantWithApi("later");
  ASSERT_THAT(RunMutantctl({"wait", "mut", "shop"}), ExitsWith(0, "3/3"));
  const int write_count = WaitForWritesToStop("/deployments");

  ASSERT_EQ(daemon.Stop(), 0);
  std::filesystem::remove(GetDatabasePath() + "-wal");
  ABSL_ASSERT_OK(WritePrivateFile(GetDatabasePath(), backup));
  proxy.Partition();
  daemon.Start();
  PutVariantWithApi("restored");
  proxy.ClearFaults();
  ASSERT_WAIT_UNTIL(
      ListObjectNames(kDeployments),
      ElementsAre("shop-eu", "shop-later", "shop-pending", "shop-restored"));
  EXPECT_EQ(WaitForWritesToStop("/deployments"), write_count + 1);
  EXPECT_EQ(GetStoredManifest("shop")["spec"],
            GetLiveObject(kMutations, "shop")["spec"]);
}

TEST_F(CustomResourceSyncTest,
       RejectsEditsToGitOpsResourceExceptRuntimeVariants) {
  ASSERT_EQ(daemon.Stop(), 0);
  StartDaemonViaProxy({"--git-tracking-label=app.kubernetes.io/instance"});
  shop["spec"].erase("variants");
  for (const char* gitops_metadata :
       {"{annotations: {argocd.argoproj.io/tracking-id: x}}",
        "{labels: {app.kubernetes.io/instance: x}}",
        "{labels: {kustomize.toolkit.fluxcd.io/name: x}}"}) {
    shop["metadata"] = ParseYamlValue(gitops_metadata);
    shop["metadata"]["name"] = "shop";
    ApplyWithKubectl(shop);
    ASSERT_WAIT_UNTIL(GetStoredManifest("shop")["metadata"]["labels"],
                      Eq(GetValueAt(shop, {"metadata", "labels"})));
    ASSERT_WAIT_UNTIL(
        RunMutantctl({"variant", "set", "shop", "us", "--dry-run"}),
        ExitsWith(1, "change it in git"));
    EXPECT_THAT(RunMutantctl({"delete", "mut", "shop"}),
                ExitsWith(1, "change it in git"));
  }

  shop["metadata"]["annotations"]["mutantops.neiam.org/runtime-variants"] =
      "true";
  const auto sync_from_git = [&] {
    RunKubectl({"apply", "--server-side", "--field-manager=flux",
                "--force-conflicts", "-f", "-"},
               PrintJson(shop));
  };
  sync_from_git();
  ASSERT_WAIT_UNTIL(RunMutantctl({"variant", "set", "shop", "us", "--wait"}),
                    ExitsWith(0, "ready"));
  GetBaseContainer(shop)["image"] = "shop:2";
  EXPECT_THAT(ApplyManifest(shop), ExitsWith(1, "change it in git"));
  sync_from_git();
  ASSERT_WAIT_UNTIL(
      GetDeploymentField("shop-us", "/spec/template/spec/containers/0/image"),
      Eq("shop:2"));
  EXPECT_THAT(GetStoredVariantLabels("shop"), ElementsAre("us"));
}

TEST_F(CustomResourceSyncTest, PreservesChildrenOnOrphanDelete) {
  ApplyShop();
  const std::string initial_fingerprint = GetDeploymentFingerprint();
  ASSERT_THAT(RunMutantctl({"delete", "mut", "shop", "--orphan"}),
              ExitsWith(0, "deleted"));
  ASSERT_WAIT_UNTIL(ListObjectNames(kMutations), IsEmpty());
  WaitForWritesToStop();
  EXPECT_EQ(GetDeploymentFingerprint(), initial_fingerprint);
  EXPECT_EQ(GetDeploymentField("shop-eu", "/metadata/ownerReferences"),
            nullptr);
  EXPECT_EQ(GetStoredManifest("shop"), nullptr);
}

TEST_F(CustomResourceSyncTest, AdoptsLegacyOperatorChildrenWithoutRestart) {
  ASSERT_EQ(daemon.Stop(), 0);
  shop["spec"]["variants"] =
      ParseYamlValue("[{label: eu, instances: 1, env: {REGION: eu}}]");
  ApplyWithKubectl(shop);
  const Json owner_references = ParseYamlValue(
      "[{apiVersion: neiam.org/v1, kind: Mutation, name: shop, controller: "
      "true, uid: '" +
      GetLiveUid(kMutations, "shop") + "'}]");
  Json deployment = GetBaseDeployment(shop);
  deployment["metadata"] = {
      {"name", "shop-eu"},
      {"ownerReferences", owner_references},
      {"labels",
       ParseYamlValue("{mutation: eu, mutantops.neiam.org/owner: shop}")}};
  deployment["spec"]["template"]["metadata"]["labels"]["mutation"] = "eu";
  deployment["spec"]["template"]["spec"]["containers"][0]["env"] =
      ParseYamlValue("[{name: REGION, value: eu}]");
  Json secret = ParseYamlValue(
      "{apiVersion: v1, kind: Secret, metadata: {name: shop-secret, labels: "
      "{mutantops.neiam.org/mutation: shop}}, stringData: {token: old}}");
  secret["metadata"]["ownerReferences"] = owner_references;
  RunKubectl({"apply", "--server-side", "--field-manager=mutantops-operator",
              "-f", "-"},
             PrintJson(deployment) + PrintJson(secret));
  RunKubectl({"rollout", "status", "deployment/shop-eu"});
  const std::vector<std::string> pods = ListObjectNames(kPods);

  daemon.Start();
  RunKubectl({"wait", "--for=condition=Ready", "mut/shop"});
  EXPECT_EQ(WaitForWritesToStop("/(deployments|secrets)"), 1);
  EXPECT_EQ(ListObjectNames(kPods), pods);
  EXPECT_THAT(
      RunMutantctl({"variant", "set", "shop", "eu", "--env", "A=b", "--wait"},
                   "", "old"),
      ExitsWith(0, "ready"));
  EXPECT_EQ(GetDeploymentField("shop-eu", "/spec/selector"),
            ParseYamlValue("{matchLabels: {app: shop}}"));
  EXPECT_THAT(ListEventSummaries(), ElementsAre(HasSubstr("TakenOver")));
}

TEST_F(CustomResourceSyncTest, AllowsEditsToResourceWithInstanceLabel) {
  shop["metadata"]["labels"]["app.kubernetes.io/instance"] = "shop";
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", "asia", "--wait"}),
              ExitsWith(0, "ready"));
  EXPECT_THAT(RunMutantctl({"delete", "mut", "shop"}), ExitsWith(0, "deleted"));
}

}  // namespace
}  // namespace mutant
