// Tests inputs that must not give a variant the wrong pods, traffic or status.

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

class VariantSafetyTest : public ClusterTest {
 protected:
  void SetUp() override { StartDaemonViaProxy(); }
  void ApplyAndWait() {
    ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  }
  Json& GetPodTemplate() { return GetBaseDeployment(shop)["spec"]["template"]; }

  Json shop = MakeMutationManifest("shop", "[{label: eu, instances: 1}]");
};

TEST_F(VariantSafetyTest,
       StartsNoIsolatedVariantThatAnotherObjectTreatsAsProduction) {
  shop["spec"]["isolate"] = true;
  GetPodTemplate()["metadata"]["labels"]["tier"] = "web";
  ASSERT_NO_FATAL_FAILURE(ApplyAndWait());
  int variant_count = 0;
  for (const auto& [yaml, expected_label] :
       std::vector<std::pair<std::string, std::string>>{
           {"{apiVersion: v1, kind: Service, spec: {selector: {tier: web}, "
            "ports: [{port: 80}]}}",
            "tier=web"},
           {"{apiVersion: policy/v1, kind: PodDisruptionBudget, spec: "
            "{minAvailable: 1, selector: {matchLabels: {tier: web}}}}",
            "tier=web"},
           {"{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: "
            "{podSelector: {matchLabels: {app: shop}}}}",
            "app=shop"}}) {
    Json object = ParseYamlValue(yaml);
    object["metadata"]["name"] = "production";
    ApplyWithKubectl(object);
    const std::string conflict = absl::StrCat(
        GetStringAt(object, {"kind"}),
        " production selects pods with the label ", expected_label);
    ASSERT_WAIT_UNTIL(RunMutantctl({"describe", "mut", "shop"}),
                      ExitsWith(0, "not isolated: " + conflict));
    const std::string label = absl::StrCat("pr-", ++variant_count);
    EXPECT_THAT(RunMutantctl({"variant", "set", "shop", label, "--wait"}),
                ExitsWith(1, conflict));
    EXPECT_THAT(ListObjectNames(kDeployments), SizeIs(variant_count));
    RunKubectl({"annotate", object["kind"], "production",
                "mutantops.neiam.org/allow-isolated=true"});
    ASSERT_WAIT_UNTIL(GetVariantStateSummary("shop", label),
                      StartsWith("Ready"));
  }
}

TEST_F(VariantSafetyTest,
       SeparatesPodsOfMutationAndMutantDeploymentWithOneName) {
  shop["spec"]["service"] = ParseYamlValue("{ports: [{port: 80}]}");
  ASSERT_NO_FATAL_FAILURE(ApplyAndWait());
  Json namesake = shop;
  namesake["kind"] = "MutantDeployment";
  namesake["spec"]["mutations"] = shop["spec"]["variants"];
  namesake["spec"].erase("variants");
  GetBaseDeployment(namesake)["metadata"]["name"] = "other";
  ASSERT_THAT(ApplyManifest(namesake, {"--wait"}), ExitsWith(0, "ready"));
  for (const std::string name : {"shop-eu", "other-eu"}) {
    const std::string selector = absl::StrJoin(
        GetStringMapAt(GetLiveObject(kServices, name), {"spec", "selector"}),
        ",", absl::PairFormatter("="));
    EXPECT_THAT(RunKubectl({"get", "pods", "-o=name", "-l", selector}),
                ::testing::MatchesRegex("pod/" + name + "-[-a-z0-9]+\n"));
  }
  EXPECT_EQ(GetDeploymentField("shop-eu", "/metadata/generation"), 1);
}

TEST_F(VariantSafetyTest, RejectsBaseOfOtherNamespace) {
  GetBaseDeployment(shop)["metadata"]["namespace"] = "production";
  EXPECT_THAT(ApplyManifest(shop),
              AllOf(ExitsWith(1, "\"production\""), ExitsWith(1, ns)));
  ApplyWithKubectl(shop);
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"),
                    AllOf(StartsWith("Invalid"), HasSubstr("\"production\"")));
  EXPECT_THAT(ListObjectNames(kDeployments), IsEmpty());
}

TEST_F(VariantSafetyTest, KeepsNodePortAndCorrectsEveryServiceField) {
  shop["spec"]["service"] =
      ParseYamlValue("{type: NodePort, ports: [{port: 80}]}");
  ASSERT_NO_FATAL_FAILURE(ApplyAndWait());
  const auto get_service_spec = [&] {
    return GetLiveObject(kServices, "shop-eu")["spec"];
  };
  const Json node_port = get_service_spec()["ports"][0]["nodePort"];
  shop["spec"]["service"]["ports"] =
      ParseYamlValue("[{name: http, port: 80}, {name: metrics, port: 90}]");
  ASSERT_NO_FATAL_FAILURE(ApplyAndWait());
  const Json expected_spec = get_service_spec();
  EXPECT_EQ(expected_spec["ports"][0]["nodePort"], node_port);

  PatchWithKubectl(
      "service/shop-eu",
      "[{op: add, path: /spec/sessionAffinity, value: ClientIP}, {op: add, "
      "path: /spec/externalTrafficPolicy, value: Local}]");
  ASSERT_WAIT_UNTIL(get_service_spec(), Eq(expected_spec));
}

TEST_F(VariantSafetyTest, DerivesLegalNamesFromLongName) {
  shop["spec"].update(
      ParseYamlValue("{rollout: {}, restartOnConfigChange: true}"));
  GetBaseContainer(shop)["envFrom"] =
      ParseYamlValue("[{secretRef: {name: db, optional: true}}]");
  for (const size_t length : {64, 246}) {
    shop["metadata"]["name"] = std::string(length, 'a');
    GetBaseDeployment(shop)["metadata"]["name"] =
        absl::StrCat("length", length);
    ASSERT_NO_FATAL_FAILURE(ApplyAndWait());
  }
  EXPECT_THAT(ListObjectNames(kDeployments), SizeIs(2));
}

TEST_F(VariantSafetyTest, RejectsIllegalServiceNameBeforeStoring) {
  shop["spec"]["service"] = ParseYamlValue("{ports: [{port: 80}]}");
  GetBaseDeployment(shop)["metadata"]["name"] = "my.app";
  EXPECT_THAT(ApplyManifest(shop), ExitsWith(1, "name of a Service"));
  EXPECT_EQ(GetStoredManifest("shop"), nullptr);
  GetBaseDeployment(shop)["metadata"]["name"] = "storefront";
  ASSERT_NO_FATAL_FAILURE(ApplyAndWait());
  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", std::string(56, 'a')}),
              ExitsWith(1, "name of a Service"));
  EXPECT_THAT(GetStoredVariantLabels("shop"), ElementsAre("eu"));
}

TEST_F(VariantSafetyTest, CountsSizeAsStoredByApiServer) {
  for (int i = 0; i < 18; ++i)
    shop["spec"]["variants"].push_back(
        {{"label", absl::StrCat("v", i)},
         {"instances", 0},
         {"env", {{"XML", std::string(30'000, '<')}}}});
  EXPECT_THAT(ApplyManifest(shop), ExitsWith(1, "as 6 bytes"));
  EXPECT_EQ(GetStoredManifest("shop"), nullptr);
}

TEST_F(VariantSafetyTest,
       DeniesTokenUnlistedVariablesThatLoadCodeOrRedirectTraffic) {
  ASSERT_NO_FATAL_FAILURE(ApplyAndWait());
  const auto set_variable = [&](const std::string& name) {
    return RunMutantctl({"variant", "set", "shop", "eu", "--env", name + "=x"},
                        "", GetMutationToken("shop"));
  };
  for (const char* name :
       {"LD_PRELOAD", "NODE_OPTIONS", "JAVA_TOOL_OPTIONS", "https_proxy"})
    EXPECT_THAT(set_variable(name),
                ExitsWith(1, "loads code or redirects traffic"))
        << name;
  EXPECT_THAT(set_variable("LOG_LEVEL"), ExitsWith(0, "configured"));
  shop["spec"]["tokenPolicy"]["env"].push_back("NODE_OPTIONS");
  ASSERT_NO_FATAL_FAILURE(ApplyAndWait());
  EXPECT_THAT(set_variable("NODE_OPTIONS"), ExitsWith(0, "configured"));
}

TEST_F(VariantSafetyTest, ReportsWorstStateAndAwaitsOnlyRemovedVariant) {
  shop["spec"]["variants"] = ParseYamlValue(
      "[{label: a, instances: 1}, {label: b, instances: 1}, {label: c, "
      "instances: 1}]");
  shop["spec"]["rollout"] = Json::object();
  ASSERT_NO_FATAL_FAILURE(ApplyAndWait());
  RunKubectl(
      {"annotate", "deployment/shop-a", "mutantops.neiam.org/paused=true"});
  RunKubectl({"scale", "deployment/shop-a", "--replicas=2"});
  RunKubectl(
      {"patch", "pod",
       RunKubectl({"get", "pods", "-l=mutation=b",
                   "-o=jsonpath={.items[0].metadata.name}"}),
       "--subresource=status", "-p",
       R"({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})"});
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"),
                    StartsWith("Unavailable: variant \"b\""));
  EXPECT_EQ(GetStoredManifest("shop")["status"]["rollout"]["state"],
            "Degraded");

  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", "b", "--image=not-found",
                            "--wait"}),
              ExitsWith(1, "manifest unknown"));
  EXPECT_THAT(RunMutantctl({"variant", "rm", "shop", "c", "--wait"}),
              ExitsWith(0, ""));
  EXPECT_THAT(ListObjectNames(kDeployments), ElementsAre("shop-a", "shop-b"));
}

TEST_F(VariantSafetyTest, FailsWaitOnFinalPullErrorOfOtherKinds) {
  ASSERT_EQ(daemon.Stop(), 0);
  StartDaemonViaProxy({"--kinds=Master,CoderControlPlane"});
  for (const char* example : {"seaweed.yaml", "coder.yaml"}) {
    Json manifest = LoadExampleManifest(example);
    manifest["spec"]["image"] = "not-found:1";
    EXPECT_THAT(ApplyManifest(manifest, {"--wait"}),
                AllOf(ExitsWith(1, "manifest unknown"),
                      Not(ExitsWith(1, "timed out"))));
  }
}

TEST_F(VariantSafetyTest, NamesPausedBaseSharedClaimAndReloader) {
  ApplyWithKubectl(ParseYamlValue(
      R"({apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}})"));
  shop["spec"]["variants"].push_back({{"label", "us"}, {"instances", 1}});
  GetPodTemplate()["spec"]["volumes"] = ParseYamlValue(
      "[{name: data, persistentVolumeClaim: {claimName: data}}]");
  EXPECT_THAT(
      ApplyManifest(shop, {"--wait"}),
      ExitsWith(
          0, "2 variants mount the ReadWriteOnce PersistentVolumeClaim data"));

  RunKubectl(
      {"set", "env", "deployment/shop-eu", "STAKATER_SETTINGS_CONFIGMAP=1"});
  ASSERT_WAIT_UNTIL(RunMutantctl({"describe", "mut", "shop"}),
                    ExitsWith(0, "Reloader set STAKATER_SETTINGS_CONFIGMAP"));

  GetBaseDeployment(shop)["spec"]["paused"] = true;
  GetBaseContainer(shop)["image"] = "shop:2";
  EXPECT_THAT(ApplyManifest(shop, {"--wait"}),
              ExitsWith(1, "spec.paused: true"));
}

}  // namespace
}  // namespace mutant
