// Tests reconciliation from an API write to ready Deployments.
#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

class ApplyTest : public ClusterTest {
 protected:
  void SetUp() override { StartDaemonViaProxy(); }

  Json shop = MakeMutationManifest("shop", "[{label: eu, instances: 1}]");
};

using MutationLifecycleTest = ClusterTest;

TEST_F(MutationLifecycleTest,
       CreatesDeploymentsAndAddsVariantsWithResourceToken) {
  StartDaemonWithoutProxy();
  ASSERT_THAT(RunMutantctl({"apply", "-f", "examples/shop.yaml", "--wait"}),
              ExitsWith(0, "is ready: 3/3 variants ready"));
  ASSERT_THAT(ApplyManifest(MakeMutationManifest("other")),
              ExitsWith(0, "created"));
  RunKubectl({"wait", "--for=condition=Ready", "mut/shop"});
  EXPECT_THAT(RunKubectl({"get", "mut"}),
              ContainsRegex("3/3 variants ready +Ready"));
  EXPECT_THAT(RunMutantctl({"get", "mut"}), ExitsWith(0, "3/3 variants ready"));
  const std::string token = GetMutationToken("shop");
  EXPECT_THAT(token, ::testing::MatchesRegex("[0-9a-f]{64}"));

  const auto put_variant = [&](const std::string& mutation) {
    return mutant::RunCommand(daemon.MakeGrpcurlCommand(
        "MutationService/PutVariant",
        absl::StrCat(
            R"({"namespace": ")", ns, R"(", "mutation": ")", mutation,
            R"(", "variant": {"label": "eu", "env": {"REGION": "eu"}, "instances": 2}})"),
        token));
  };
  EXPECT_THAT(put_variant("shop"), ExitsWith(0, "OUTCOME_CREATED"));
  EXPECT_THAT(put_variant("other").standard_error,
              HasSubstr("PermissionDenied"));
  ASSERT_WAIT_UNTIL(GetDeploymentField("shop-eu", "/status/readyReplicas"),
                    Eq(2));
  EXPECT_THAT(
      mutant::RunCommand(
          {{GetBuildOutputPath("examples/add_tenant"), ns, "shop", "acme"},
           {{"MUTANT_SERVER", daemon.address()}, {"MUTANT_TOKEN", token}}}),
      ExitsWith(0, "shop-acme is Ready"));
  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", "us", "--instances", "3",
                            "--wait"},
                           "", token),
              ExitsWith(0, "variant us is ready"));

  EXPECT_THAT(RunMutantctl({"variant", "rm", "shop", "canary"}, "", token),
              ExitsWith(0, "deleted"));
  ASSERT_WAIT_UNTIL(
      ListObjectNames(kDeployments),
      ElementsAre("shop-acme", "shop-asia", "shop-eu", "shop-us"));
  EXPECT_THAT(RunMutantctl({"delete", "mut", "shop"}), ExitsWith(0, "deleted"));
  EXPECT_EQ(GetLiveObject(kMutations, "shop"), nullptr);
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments), IsEmpty());
  ASSERT_WAIT_UNTIL(ListObjectNames(kSecrets), ElementsAre("other-secret"));
}

TEST_F(ApplyTest, ReplacesTokenOnlyOnRotationOrDeletionAndNeverStoresIt) {
  ASSERT_THAT(ApplyManifest(shop), ExitsWith(0, ""));
  const std::string initial_token = GetMutationToken("shop");
  RunKubectl(
      {"label", "secret", "shop-secret", "mutantops.neiam.org/mutation-"});
  ASSERT_WAIT_UNTIL(
      GetValueAt(GetLiveObject(kSecrets, "shop-secret"), {"metadata", "labels"})
          .size(),
      Eq(1));
  EXPECT_EQ(GetMutationToken("shop"), initial_token);

  proxy.InjectFault(
      {.request_pattern = "^PUT .*/secrets", .drop_response = true});
  const std::string rotated_token(absl::StripAsciiWhitespace(
      RunMutantctl({"token", "rotate", "shop"}).standard_output));
  EXPECT_EQ(GetMutationToken("shop"), rotated_token);
  EXPECT_EQ(proxy.GetRequests("^PUT .*/secrets").size(), 1);
  EXPECT_THAT(RunMutantctl({"get", "mut", "shop"}, "", initial_token),
              ExitsWith(1, "token"));
  EXPECT_THAT(RunMutantctl({"get", "mut", "shop"}, "", rotated_token),
              ExitsWith(0, "shop"));

  RunKubectl({"delete", "secret", "shop-secret"});
  ASSERT_WAIT_UNTIL(GetMutationToken("shop"), AllOf(Ne(rotated_token), Ne("")));
  ASSERT_WAIT_UNTIL(
      RunMutantctl({"get", "mut", "shop"}, "", GetMutationToken("shop")),
      ExitsWith(0, "shop"));
  EXPECT_THAT(RunMutantctl({"get", "mut", "shop"}, "", rotated_token),
              ExitsWith(1, "token"));
  std::string non_secret_state =
      daemon.GetLog() + PrintJson(GetLiveObject(kMutations, "shop"));
  for (const auto& file :
       std::filesystem::directory_iterator(daemon.data_directory()))
    non_secret_state += ValueOrThrow(ReadFile(file.path()));
  for (const std::string& token :
       {initial_token, rotated_token, GetMutationToken("shop")})
    EXPECT_FALSE(absl::StrContains(non_secret_state, token));
}

TEST_F(ApplyTest, AcceptsWritesWhileClusterIsUnreachable) {
  ASSERT_THAT(ApplyManifest(shop), ExitsWith(0, ""));
  const std::string token = GetMutationToken("shop");
  proxy.Partition();
  EXPECT_THAT(
      ApplyManifest(MakeMutationManifest("late", "[{label: a, instances: 0}]")),
      ExitsWith(0, "is stored but not applied: no response from"));
  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", "us"}, "", token),
              ExitsWith(0, "created"));
  daemon.Kill();
  daemon.Start();
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("Unreachable"));
  proxy.ClearFaults();
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments),
                    ElementsAre("late-a", "shop-eu", "shop-us"));
  EXPECT_THAT(RunMutantctl({"wait", "mut", "late"}),
              ExitsWith(0, "1/1 variants ready"));
}

TEST_F(ApplyTest, WritesOneDeploymentPerEditAndNoneWhenInSync) {
  Json manifest = MakeMutationManifest(
      "shop",
      "[{label: a, instances: 1}, {label: b, instances: 0, env: {FLAG: ''}}]");
  GetBaseContainer(manifest)["resources"] =
      ParseYamlValue("{limits: {cpu: 1000m, memory: 1024Mi}}");
  ASSERT_THAT(ApplyManifest(manifest, {"--wait"}), ExitsWith(0, "2/2"));
  EXPECT_EQ(WaitForWritesToStop("/deployments"), 2);
  EXPECT_EQ(GetDeploymentField("shop-b", "/spec/replicas"), 0);
  ASSERT_THAT(
      RunMutantctl({"variant", "set", "shop", "a", "--env", "A=1", "--wait"}),
      ExitsWith(0, "ready"));
  EXPECT_EQ(WaitForWritesToStop("/deployments"), 3);

  const int write_count = proxy.CountWrites();
  daemon.Kill();
  daemon.Start();
  ASSERT_WAIT_UNTIL(proxy.GetRequests("/apis/neiam.org/v1$").size(), Ge(2));
  EXPECT_EQ(WaitForWritesToStop(), write_count);
}

TEST_F(ApplyTest, ReportsUnknownFieldWithoutRetryAndKeepsDeployment) {
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, ""));
  Json invalid_manifest = shop;
  GetBaseContainer(invalid_manifest)["imagePullPolcy"] = "Always";
  EXPECT_THAT(
      ApplyManifest(invalid_manifest),
      AllOf(
          ExitsWith(
              1,
              R"(unknown field "spec.template.spec.containers[0].imagePullPolcy")"),
          ExitsWith(1, "<stdin>:")));
  EXPECT_THAT(GetVariantStateSummary("shop", "eu"), HasSubstr("Invalid"));
  EXPECT_EQ(WaitForWritesToStop("/deployments"), 2);
  EXPECT_EQ(GetDeploymentField("shop-eu", "/metadata/generation"), 1);
  EXPECT_THAT(ListEventSummaries(), Contains(HasSubstr("Invalid: ")));

  invalid_manifest = shop;
  GetBaseContainer(invalid_manifest)["env"] =
      ParseYamlValue("[{name: PORT, value: 8080}]");
  EXPECT_THAT(ApplyManifest(invalid_manifest), ExitsWith(1, "env.value"));
  EXPECT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "1/1"));
}

TEST_F(ApplyTest, ReportsApiServerWarning) {
  GetBaseContainer(shop)["env"] =
      ParseYamlValue("[{name: A, value: a}, {name: A, value: b}]");
  EXPECT_THAT(ApplyManifest(shop),
              ExitsWith(0, R"(hides previous definition of "A")"));
  daemon.Kill();
  daemon.Start();
  ASSERT_THAT(RunMutantctl({"wait", "mut", "shop"}), ExitsWith(0, ""));
  EXPECT_THAT(RunMutantctl({"describe", "mut", "shop"}),
              ExitsWith(0, "hides previous definition"));
}

TEST_F(ApplyTest, PreservesUnownedObjectsAndRecoversFromNameConflict) {
  Json foreign_deployment = GetBaseDeployment(shop);
  foreign_deployment["metadata"]["name"] = "shop-eu";
  ApplyWithKubectl(foreign_deployment);
  foreign_deployment["metadata"] = ParseYamlValue(
      "{name: shop-labelled, labels: {mutation: labelled, "
      "mutantops.neiam.org/owner: shop}}");
  ApplyWithKubectl(foreign_deployment);
  RunKubectl({"create", "secret", "generic", "shop-secret",
              "--from-literal=token=foreign"});

  EXPECT_THAT(ApplyManifest(shop),
              ExitsWith(1, "Deployment shop-eu already exists"));
  EXPECT_THAT(GetVariantStateSummary("shop", "eu"), HasSubstr("Conflict"));
  EXPECT_EQ(GetDeploymentField("shop-eu", "/metadata/generation"), 1);
  RunKubectl({"delete", "deployment", "shop-eu"});
  ASSERT_WAIT_UNTIL(GetVariantStateSummary("shop", "eu"), Eq("Ready: "));
  EXPECT_THAT(GetProgressSummary("shop"),
              HasSubstr("Conflict: Secret shop-secret"));
  EXPECT_EQ(GetMutationToken("shop"), "foreign");
  EXPECT_THAT(RunMutantctl({"get", "mut", "shop"}, "", "foreign"),
              ExitsWith(1, "token"));
  EXPECT_THAT(RunMutantctl({"token", "rotate", "shop"}),
              ExitsWith(1, "is not owned by"));
  EXPECT_THAT(ListObjectNames(kDeployments),
              ElementsAre("shop-eu", "shop-labelled"));
}

TEST_F(ApplyTest, ReportsConflictUntilOtherMutationReleasesName) {
  ASSERT_THAT(
      ApplyManifest(MakeMutationManifest("a-b", "[{label: c, instances: 0}]")),
      ExitsWith(0, ""));
  EXPECT_THAT(
      ApplyManifest(MakeMutationManifest("a", "[{label: b-c, instances: 0}]")),
      ExitsWith(1, "is owned by Mutation a-b"));
  RunMutantctl({"variant", "rm", "a-b", "c"});
  ASSERT_WAIT_UNTIL(GetVariantStateSummary("a", "b-c"), Eq("Ready: "));
}

TEST_F(ApplyTest, AllowsStrategyChangeAndRejectsSelectorChange) {
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, ""));
  const std::string uid = GetLiveUid(kDeployments, "shop-eu");
  GetBaseDeployment(shop)["spec"]["strategy"]["type"] = "Recreate";
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, ""));
  EXPECT_EQ(GetDeploymentField("shop-eu", "/spec/strategy"),
            ParseYamlValue("{type: Recreate}"));

  GetBaseDeployment(shop)["spec"]["selector"]["matchLabels"]["app"] = "new";
  GetBaseDeployment(shop)["spec"]["template"]["metadata"]["labels"]["app"] =
      "new";
  EXPECT_THAT(ApplyManifest(shop), ExitsWith(1, "selector has changed"));
  EXPECT_EQ(GetLiveUid(kDeployments, "shop-eu"), uid);
  GetBaseDeployment(shop)["metadata"]["name"] = "next";
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, ""));
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments), ElementsAre("next-eu"));
}

TEST_F(ApplyTest, AcceptsLiveDeploymentAsBase) {
  Json plain_deployment = GetBaseDeployment(shop);
  plain_deployment["metadata"]["name"] = "plain";
  ApplyWithKubectl(plain_deployment);
  RunKubectl({"rollout", "status", "deployment/plain"});
  GetBaseDeployment(shop) = GetLiveObject(kDeployments, "plain");
  shop["metadata"]["name"] = std::string(100, 'a');
  EXPECT_THAT(ApplyManifest(shop, {"--wait"}),
              ExitsWith(0, "1/1 variants ready"));
  EXPECT_THAT(ListObjectNames(kDeployments), ElementsAre("plain", "plain-eu"));
}

TEST_F(ApplyTest, CorrectsDrift) {
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, ""));
  RunKubectl({"scale", "deployment/shop-eu", "--replicas=5"});
  ASSERT_WAIT_UNTIL(GetDeploymentField("shop-eu", "/spec/replicas"), Eq(1));
  RunKubectl({"set", "image", "deployment/shop-eu", "web=other"});
  ASSERT_WAIT_UNTIL(GetDeploymentField("shop-eu", kImagePointer), Eq("shop:1"));
  RunKubectl({"label", "deployment/shop-eu", "mutation=x", "foreign=kept",
              "--overwrite"});
  ASSERT_WAIT_UNTIL(GetDeploymentField("shop-eu", "/metadata/labels/mutation"),
                    Eq("eu"));
  const std::string uid = GetLiveUid(kDeployments, "shop-eu");
  RunKubectl({"label", "deployment/shop-eu", "mutantops.neiam.org/owner-"});
  ASSERT_WAIT_UNTIL(
      GetDeploymentField("shop-eu", "/metadata/labels"),
      Eq(ParseYamlValue(
          "{mutation: eu, foreign: kept, mutantops.neiam.org/owner: shop}")));
  EXPECT_EQ(GetLiveUid(kDeployments, "shop-eu"), uid);
  RunKubectl({"delete", "deployment/shop-eu"});
  ASSERT_WAIT_UNTIL(GetLiveUid(kDeployments, "shop-eu"),
                    AllOf(Ne(uid), Ne("")));
  EXPECT_THAT(ListEventSummaries(),
              Contains(HasSubstr("Repaired: Deployment shop-eu")));
}

TEST_F(ApplyTest, RemovesManagedMetadataAndPreservesForeignMetadata) {
  Json annotated_manifest = shop;
  GetBaseDeployment(annotated_manifest)["metadata"]["annotations"]["managed"] =
      "x";
  GetBaseDeployment(
      annotated_manifest)["spec"]["template"]["metadata"]["labels"]["managed"] =
      "x";
  ASSERT_THAT(ApplyManifest(annotated_manifest), ExitsWith(0, ""));
  RunKubectl(
      {"patch", "deployment/shop-eu", "-p",
       R"({"metadata": {"annotations": {"foreign": "x"}, "finalizers": ["example.com/keep"]}})"});
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, ""));
  EXPECT_EQ(GetDeploymentField("shop-eu", "/metadata/annotations/managed"),
            nullptr);
  EXPECT_EQ(
      GetDeploymentField("shop-eu", "/spec/template/metadata/labels/managed"),
      nullptr);
  EXPECT_EQ(GetDeploymentField("shop-eu", "/metadata/annotations/foreign"),
            "x");
  EXPECT_EQ(GetDeploymentField("shop-eu", "/metadata/finalizers/0"),
            "example.com/keep");
}

TEST_F(ApplyTest, ReportsPodErrorOfUnreadyVariant) {
  ASSERT_THAT(ApplyManifest(MakeMutationManifest(
                                "healthy", "[{label: healthy, instances: 1}]"),
                            {"--wait"}),
              ExitsWith(0, ""));
  GetBaseDeployment(shop)["spec"]["progressDeadlineSeconds"] = 3;
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, ""));
  const size_t pod_list_count = proxy.GetRequests("/pods.*healthy").size();
  GetBaseContainer(shop)["image"] = "never-starts";
  EXPECT_THAT(
      ApplyManifest(shop, {"--wait"}),
      AllOf(ExitsWith(1, "exceeded its progress deadline: pod shop-eu-"),
            ExitsWith(1, "container web: ImagePullBackOff")));
  EXPECT_EQ(GetDeploymentField("shop-eu", "/status/availableReplicas"), 1);

  GetBaseContainer(shop)["image"] = "crashes";
  ApplyManifest(shop);
  ASSERT_WAIT_UNTIL(
      RunMutantctl({"describe", "mut", "shop"}),
      ExitsWith(0, "container web: CrashLoopBackOff: Error, exit code 3"));
  EXPECT_THAT(proxy.GetRequests("/pods.*healthy"), SizeIs(pod_list_count));
  EXPECT_THAT(ListEventSummaries(),
              Contains(HasSubstr("ProgressDeadlineExceeded")));
}

TEST_F(ApplyTest, KeepsAllVariantsWhenManifestHasOnlyBase) {
  std::vector<std::string> variants(200);
  for (int i = 0; i < 200; ++i)
    variants[i] = absl::StrCat("{label: t", i, ", instances: 0}");
  ASSERT_THAT(ApplyManifest(MakeMutationManifest(
                  "shop", "[" + absl::StrJoin(variants, ",") + "]")),
              ExitsWith(0, ""));
  shop["spec"].erase("variants");
  GetBaseContainer(shop)["image"] = "shop:2";
  EXPECT_THAT(ApplyManifest(shop, {"--wait"}),
              AllOf(ExitsWith(0, "and 190 more"),
                    ExitsWith(0, "200/200 variants ready")));
  EXPECT_EQ(GetDeploymentField("shop-t199", kImagePointer), "shop:2");
}

TEST_F(ApplyTest, DescribesServicesThatSelectEveryVariant) {
  ASSERT_THAT(ApplyManifest(shop), ExitsWith(0, ""));
  RunKubectl({"create", "service", "clusterip", "shop", "--tcp=80"});
  RunKubectl({"create", "service", "clusterip", "unrelated", "--tcp=80"});
  EXPECT_THAT(
      RunMutantctl({"describe", "mut", "shop"}).standard_output,
      AllOf(HasSubstr("Service shop selects"), Not(HasSubstr("unrelated"))));
}

}  // namespace
}  // namespace mutant
