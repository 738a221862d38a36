#include <cstddef>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "manifest/yaml/writer.h"
#include "tests/e2e/fixture/fixture.h"
#include "tests/harness/test_registry.h"

namespace mutant {
namespace {

class KcdTest : public ClusterTest {
 protected:
  void SetUp() override {
    kcd["spec"].update({{"imageRepo", repository},
                        {"pollIntervalSeconds", 1},
                        {"versionSyntax", "v.*"}});
    StartDaemonViaProxy({"--kinds", "KCD,Mutation"});
  }

  // Pushes `version`, moves the tag `prod` to it, and returns the image that
  // workloads are expected to run. The fake kubelet derives pod behaviour from
  // `version`.
  std::string PushRelease(const std::string& version) {
    return absl::StrCat(repository, ":", version, "@",
                        registry.PushImage("shop", version, {version, "prod"}));
  }

  static Json MakeWorkload(const ApiType& type, const std::string& name,
                           const std::string& colour = "") {
    Json labels = {{"app", colour.empty() ? name : "shop"}};
    if (!colour.empty()) labels["colour"] = colour;
    Json spec = {
        {"template",
         {{"metadata", {{"labels", labels}}},
          {"spec", ParseYamlValue(
                       "{containers: [{name: proxy, image: 'proxy:1'}, {name: "
                       "web, image: 'shop:0'}]}")}}}};
    if (type == kCronJobs) {
      spec["template"]["spec"]["restartPolicy"] = "Never";
      spec = {{"schedule", "0 0 1 1 *"}, {"jobTemplate", {{"spec", spec}}}};
    } else {
      spec["selector"]["matchLabels"] = labels;
    }
    if (type == kStatefulSets) spec["serviceName"] = name;
    if (type == kDeployments) spec["progressDeadlineSeconds"] = 600;
    return {{"apiVersion", type.api_version},
            {"kind", type.kind},
            {"metadata", {{"name", name}, {"labels", {{"kcdapp", "shop"}}}}},
            {"spec", spec}};
  }

  Json GetStatus() const { return GetStoredManifest("shop", "kcd")["status"]; }
  std::string GetVersionAndStatus() const {
    const Json status = GetStatus();
    return absl::StrCat(GetStringAt(status, {"currVersion"}), " ",
                        GetStringAt(status, {"currStatus"}));
  }
  std::string GetStatusMessage() const {
    return GetStringAt(GetStatus(), {"message"});
  }
  Json GetWebImage(const std::string& name) const {
    return GetDeploymentField(name, "/spec/template/spec/containers/1/image");
  }

  TestRegistry registry;
  std::string repository = registry.host() + "/shop";
  Json kcd = LoadExampleManifest("kcd.yaml");
};

TEST_F(KcdTest, UpdatesEveryWorkloadKindWhenTagMoves) {
  for (const ApiType& type :
       {kDeployments, kStatefulSets, kDaemonSets, kCronJobs})
    ApplyWithKubectl(MakeWorkload(type, std::string(type.plural)));
  kcd["spec"]["container"]["verify"] =
      ParseYamlValue("[{kind: Image, image: checks, tag: '1'}]");
  PushRelease("v1");
  ASSERT_THAT(ApplyManifest(kcd, {"--wait"}), ExitsWith(0, "ready"));
  const std::string image = PushRelease("v2");
  ASSERT_WAIT_UNTIL(GetVersionAndStatus(), Eq("v2 Success"));
  for (const ApiType& type :
       {kDeployments, kStatefulSets, kDaemonSets, kCronJobs}) {
    EXPECT_THAT(GetLiveObject(type, std::string(type.plural))["spec"].dump(),
                AllOf(HasSubstr(image), HasSubstr("proxy:1")));
  }
  EXPECT_EQ(GetLiveObject(kConfigMaps, "versions")["data"]["shop"], "v2");
  EXPECT_EQ(proxy.GetRequests("^POST .*/pods").size(), 2);
  EXPECT_THAT(ListObjectNames(kPods), Not(Contains(HasSubstr("verify"))));
  EXPECT_THAT(RunMutantctl({"get", "kcd"}).standard_output,
              ContainsRegex("shop +prod +v2 +Success"));
  EXPECT_THAT(RunMutantctl({"describe", "kcd", "shop"}).standard_output,
              ContainsRegex("v1 +Success .*Verify Update Await Record"));

  ApplyWithKubectl(MakeWorkload(kDeployments, "later"));
  ASSERT_WAIT_UNTIL(GetWebImage("later"), Eq(image));
}

TEST_F(KcdTest, KeepsStableVersionAfterFailedRolloutOrVerification) {
  ApplyWithKubectl(MakeWorkload(kDeployments, "web"));
  kcd["spec"].update(
      ParseYamlValue("{rollback: {enabled: true}, timeoutSeconds: 5}"));
  const std::string stable_image = PushRelease("v1");
  ASSERT_THAT(ApplyManifest(kcd, {"--wait"}), ExitsWith(0, "ready"));

  PushRelease("v2-crashes");
  ASSERT_WAIT_UNTIL(GetVersionAndStatus(), Eq("v2-crashes Failed"));
  EXPECT_THAT(GetStatusMessage(),
              AllOf(HasSubstr("timed out"), HasSubstr("exit code 3")));
  EXPECT_EQ(GetWebImage("web"), stable_image);

  kcd["spec"]["container"]["verify"] = ParseYamlValue(
      "[{kind: Image, image: passes}, {kind: Image, image: crashes}]");
  ApplyManifest(kcd);
  PushRelease("v3");
  ASSERT_WAIT_UNTIL(GetVersionAndStatus(), Eq("v3 Failed"));
  EXPECT_THAT(GetStatusMessage(), HasSubstr("verification by crashes failed"));
  const int write_count = WaitForWritesToStop();
  daemon.Kill();
  daemon.Start();
  const int poll_count = registry.CountRequests("^HEAD");
  ASSERT_WAIT_UNTIL(registry.CountRequests("^HEAD"), Ge(poll_count + 2));
  EXPECT_EQ(proxy.CountWrites(), write_count);
  EXPECT_EQ(GetWebImage("web"), stable_image);
  EXPECT_EQ(GetStatus()["successVersion"], "v1");
  EXPECT_EQ(GetLiveObject(kConfigMaps, "versions")["data"]["shop"], "v1");
}

TEST_F(KcdTest, RunsAnnotatedVerifiersUnderRestrictedPodSecurity) {
  ApplyWithKubectl(MakeWorkload(kCronJobs, "job"));
  RunKubectl({"label", "namespace", ns,
              "pod-security.kubernetes.io/enforce=restricted"});
  ASSERT_WAIT_UNTIL(
      RunCommand(control_plane.MakeKubectlCommand(
          {"-n", ns, "run", "probe", "--image=probe", "--dry-run=server"})),
      ExitsWith(1, "violates PodSecurity"));
  // The second verifier never finishes, so both pods remain.
  kcd["spec"]["container"]["verify"] = ParseYamlValue(
      "[{kind: Image, image: passes, annotations: {team: shop}}, "
      "{kind: Image, image: never-starts, annotations: {team: shop}}]");
  PushRelease("v1");
  ApplyWithKubectl(kcd);
  ASSERT_WAIT_UNTIL(ListObjectNames(kPods), SizeIs(2));
  for (const std::string& name : ListObjectNames(kPods))
    EXPECT_EQ(GetLiveObject(kPods, name)["metadata"]["annotations"]["team"],
              "shop");

  PatchWithKubectl("kcd/shop",
                   "[{op: remove, path: /spec/container/verify/1}]");
  ASSERT_WAIT_UNTIL(GetVersionAndStatus(), Eq("v1 Success"));
  ASSERT_WAIT_UNTIL(ListObjectNames(kPods), IsEmpty());
}

TEST_F(KcdTest, UpdatesEveryContainerThatRanImage) {
  Json deployment = MakeWorkload(kDeployments, "web");
  Json& pod_spec = deployment["spec"]["template"]["spec"];
  pod_spec["initContainers"] =
      ParseYamlValue("[{name: migrate, image: 'shop:0'}]");
  ApplyWithKubectl(deployment);
  Json shop = MakeMutationManifest("shop", "[{label: eu, instances: 1}]");
  shop["metadata"]["labels"]["kcdapp"] = "shop";
  GetBaseDeployment(shop)["spec"]["template"]["spec"] = pod_spec;
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  const std::string image = PushRelease("v1");
  ASSERT_THAT(ApplyManifest(kcd, {"--wait"}), ExitsWith(0, "ready"));
  for (const char* name : {"web", "shop-eu"}) {
    EXPECT_EQ(GetWebImage(name), image);
    EXPECT_EQ(
        GetDeploymentField(name, "/spec/template/spec/initContainers/0/image"),
        image);
    EXPECT_EQ(GetDeploymentImage(name), "proxy:1");
  }
}

TEST_F(KcdTest, UpdatesMutationBaseInStagesAndPreservesManualRollback) {
  Json tenants = LoadExampleManifest("tenants.yaml");
  tenants["spec"]["rollout"]["bakeTime"] = "1s";
  tenants["metadata"]["labels"]["kcdapp"] =
      GetBaseDeployment(tenants)["metadata"]["labels"]["kcdapp"] = "shop";
  tenants["spec"]["variants"] = ParseYamlValue(
      "[{label: a, instances: 1}, {label: b, instances: 1}, {label: c, "
      "instances: 1}]");
  ASSERT_THAT(ApplyManifest(tenants, {"--wait"}), ExitsWith(0, "ready"));
  const std::string image = PushRelease("v1");
  ASSERT_THAT(ApplyManifest(kcd, {"--wait"}), ExitsWith(0, "ready"));
  EXPECT_EQ(GetDeploymentImage("app-c"), image);
  EXPECT_THAT(proxy.GetRequests("^PATCH .*/deployments"), IsEmpty());
  EXPECT_THAT(RunMutantctl({"history", "mut", "tenants"}).standard_output,
              ContainsRegex("KCD shop +set the image of web"));

  ASSERT_THAT(RunMutantctl({"rollback", "mut", "tenants", "--wait"}),
              ExitsWith(0, "ready"));
  WaitForWritesToStop();
  EXPECT_EQ(GetDeploymentImage("app-a"), "registry.example.com/app:1.0");
  PushRelease("v2-crashes");
  ASSERT_WAIT_UNTIL(GetVersionAndStatus(), Eq("v2-crashes Failed"));
  EXPECT_EQ(GetDeploymentImage("app-c"), "registry.example.com/app:1.0");
}

TEST_F(KcdTest, ReportsErrorsWithoutModifyingWorkloads) {
  ApplyWithKubectl(MakeWorkload(kDeployments, "web"));
  registry.PushImage("shop", "x", {"other"});
  EXPECT_THAT(ApplyManifest(kcd, {"--wait"}),
              ExitsWith(1, "shop:prod does not exist"));
  registry.SetProxyOptions(
      {.auth_scheme = TestRegistry::ProxyOptions::kBearer});
  PushRelease("v1");
  ASSERT_WAIT_UNTIL(GetStatusMessage(), HasSubstr("rejected the credentials"));
  kcd["spec"]["imagePullSecrets"] = ParseYamlValue("[{name: pull}]");
  kcd["spec"]["container"]["name"] = "wbe";
  kcd["spec"]["rollbck"] = true;
  RunKubectl({"create", "secret", "docker-registry", "pull",
              "--docker-server=" + registry.host(), "--docker-username=ci",
              "--docker-password=secret"});
  EXPECT_THAT(ApplyManifest(kcd, {"--wait"}),
              AllOf(ExitsWith(1, "has no container named \"wbe\""),
                    ExitsWith(1, "spec.rollbck is not a field")));
  kcd["spec"]["container"]["name"] = "web";
  kcd["spec"]["strategy"] = ParseYamlValue(
      "{kind: ServiceBlueGreen, blueGreen: {serviceName: shop, labelNames: "
      "[colour]}}");
  RunKubectl({"create", "service", "clusterip", "shop", "--tcp=80"});
  EXPECT_THAT(ApplyManifest(kcd, {"--wait"}),
              ExitsWith(1, "exactly two Deployments"));
  EXPECT_EQ(GetWebImage("web"), "shop:0");

  kcd["spec"].erase("strategy");
  kcd["spec"]["livenessSeconds"] = 2;
  EXPECT_THAT(ApplyManifest(kcd, {"--wait"}), ExitsWith(0, "ready"));
  registry.SetProxyOptions({.failure_substring = "/", .failure_status = 503});
  ASSERT_WAIT_UNTIL(GetStatusMessage(),
                    HasSubstr("no poll has succeeded for 2s"));
  EXPECT_THAT(DumpNonSecretState(),
              Not(HasSubstr(absl::Base64Escape("ci:secret"))));
}

TEST_F(KcdTest, SharesOnePollAmongKcdsWithSameTag) {
  PushRelease("v1");
  kcd["spec"]["pollIntervalSeconds"] = 3600;
  ApplyWithKubectl(MakeWorkload(kCronJobs, "job"));
  std::string manifests;
  for (int i = 0; i < 20; ++i) {
    kcd["metadata"]["name"] = absl::StrCat("kcd-", i);
    absl::StrAppend(&manifests, "---\n", PrintYaml(kcd));
  }
  ASSERT_THAT(RunMutantctl({"apply", "-f", "-", "--wait"}, manifests),
              ExitsWith(0, "kcd-19 is ready"));
  EXPECT_EQ(registry.CountRequests("^HEAD .*/prod"), 1);
}

TEST_F(KcdTest, RoutesBlueGreenTrafficOnlyToFullyAvailableDeployment) {
  for (const auto& [colour, replicas] : {std::pair{"blue", 3}, {"green", 0}}) {
    Json deployment = MakeWorkload(kDeployments, colour, colour);
    deployment["spec"]["replicas"] = replicas;
    ApplyWithKubectl(deployment);
  }
  for (const char* name : {"shop", "check"})
    ApplyWithKubectl(ParseYamlValue(
        absl::StrCat("{apiVersion: v1, kind: Service, metadata: {name: ", name,
                     "}, spec: {ports: [{port: 80}], selector: {app: shop, "
                     "colour: blue}}}")));
  RunKubectl({"rollout", "status", "deployment/blue"});
  kcd["spec"].update(ParseYamlValue(
      "{rollback: {enabled: true}, strategy: {kind: ServiceBlueGreen, "
      "verify: [{kind: Image, image: checks}], blueGreen: {serviceName: "
      "shop, verificationServiceName: check, labelNames: [colour], "
      "scaleDown: true}}}"));
  const auto get_live_colour = [&] {
    return GetStringAt(GetLiveObject(kServices, "shop"),
                       {"spec", "selector", "colour"});
  };
  const auto check_live_available = [&] {
    const std::string colour = get_live_colour();
    const Json deployment = GetLiveObject(kDeployments, colour);
    if (get_live_colour() != colour) return;
    EXPECT_EQ(deployment["spec"]["replicas"], 3) << colour;
    EXPECT_EQ(deployment["status"]["availableReplicas"], 3) << colour;
    EXPECT_EQ(deployment["status"]["updatedReplicas"], 3) << colour;
  };

  // Each run of the daemon gets one successful write, whose response is
  // dropped, and is then killed.
  const std::string image = PushRelease("v1");
  daemon.Kill();
  ApplyWithKubectl(kcd);
  const std::string write_pattern =
      "^(POST|PUT|PATCH|DELETE) "
      ".*/(status|deployments|services|pods|configmaps)";
  int restart_count = 0;
  for (; GetLiveObject(kKcds, "shop")["status"]["currStatus"] != "Success";
       ++restart_count) {
    ASSERT_LT(restart_count, 100);
    const size_t initial_write_count = proxy.GetRequests(write_pattern).size();
    proxy.ClearFaults();
    proxy.InjectFault(
        {.request_pattern = write_pattern, .drop_response = true});
    proxy.InjectFault(
        {.request_pattern = write_pattern, .count = 1000, .status = 500});
    daemon.Start();
    WaitUntil("a write request", [&] {
      check_live_available();
      return proxy.GetRequests(write_pattern).size() > initial_write_count ||
             GetLiveObject(kKcds, "shop")["status"]["currStatus"] == "Success";
    });
    daemon.Kill();
    check_live_available();
  }
  EXPECT_GT(restart_count, 12);
  EXPECT_EQ(get_live_colour(), "green");
  EXPECT_EQ(GetWebImage("green"), image);
  EXPECT_EQ(GetLiveObject(kServices, "check")["spec"]["selector"]["colour"],
            "green");
  EXPECT_EQ(GetDeploymentField("blue", "/spec/replicas"), 0);

  proxy.ClearFaults();
  daemon.Start();
  kcd["spec"]["strategy"]["verify"][0]["image"] = "crashes";
  ApplyManifest(kcd);
  PushRelease("v2");
  ASSERT_WAIT_UNTIL((check_live_available(), GetVersionAndStatus()),
                    Eq("v2 Failed"));
  EXPECT_EQ(get_live_colour(), "green");
  EXPECT_EQ(GetWebImage("blue"), "shop:0");
  EXPECT_EQ(GetDeploymentField("blue", "/spec/replicas"), 0);
}

TEST_F(KcdTest, IgnoresInitiallyUnreadyVariantAndFailsOnDeletedWorkload) {
  Json shop =
      MakeMutationManifest("shop",
                           "[{label: eu, instances: 1}, {label: broken, "
                           "instances: 1, image: crashes}]");
  shop["metadata"]["labels"]["kcdapp"] = "shop";
  ApplyManifest(shop);
  ASSERT_WAIT_UNTIL(GetLiveObject(kMutations, "shop")["status"]["summary"],
                    Eq("1/2 variants ready"));
  PushRelease("v1");
  ASSERT_THAT(ApplyManifest(kcd, {"--wait"}), ExitsWith(0, "ready"));
  PushRelease("v2-never-starts");
  ASSERT_WAIT_UNTIL(GetStatusMessage(), HasSubstr("step Await"));
  RunKubectl({"delete", "mut", "shop"});
  ASSERT_WAIT_UNTIL(GetVersionAndStatus(), Eq("v2-never-starts Failed"));
  EXPECT_EQ(GetStatus()["successVersion"], "v1");
}

}  // namespace
}  // namespace mutant
