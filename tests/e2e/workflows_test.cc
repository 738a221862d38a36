// Tests the workflows of docs/previews.md, docs/experiments.md and
// docs/fleets.md with their manifests from examples/.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

class WorkflowTest : public ClusterTest {
 protected:
  void SetUp() override { StartDaemonViaProxy(); }

  // Maps each Deployment's name to its revision annotation, which increases
  // with each change to the pod template.
  std::map<std::string, std::string> GetDeploymentRevisions() const {
    std::map<std::string, std::string> revisions;
    ValueOrThrow(control_plane.client().List(
        {kDeployments, ns}, [&](const Json& deployment) {
          revisions[GetStringAt(deployment, {"metadata", "name"})] =
              GetStringAt(deployment, {"metadata", "annotations",
                                       "deployment.kubernetes.io/revision"});
        }));
    return revisions;
  }
};

TEST_F(WorkflowTest, CreatesPreviewWithServiceAndDeletesItAfterTtl) {
  RunKubectl({"create", "service", "clusterip", "shop", "--tcp=80"});
  ASSERT_THAT(ApplyManifest(LoadExampleManifest("previews.yaml"), {"--wait"}),
              ExitsWith(0, "ready"));
  const std::string token = GetMutationToken("previews");
  ASSERT_THAT(RunMutantctl({"variant", "set", "previews", "pr-42", "--image",
                            "registry.example.com/shop:a1b2c3d", "--ttl", "24h",
                            "--wait"},
                           "", token),
              ExitsWith(0, "ready"));
  EXPECT_EQ(GetDeploymentImage("preview-pr-42"),
            "registry.example.com/shop:a1b2c3d");
  const Json labels =
      GetDeploymentField("preview-pr-42", "/spec/template/metadata/labels");
  EXPECT_FALSE(labels.contains("app"));
  EXPECT_EQ(GetLiveObject(kServices, "preview-pr-42")["spec"]["selector"],
            labels);
  EXPECT_THAT(RunMutantctl({"describe", "mut", "previews"}).standard_output,
              AllOf(HasSubstr("expires"), Not(HasSubstr("every variant"))));

  PatchWithKubectl("service/preview-pr-42",
                   "[{op: replace, path: /spec/selector, value: {app: shop}}]");
  ASSERT_WAIT_UNTIL(
      GetLiveObject(kServices, "preview-pr-42")["spec"]["selector"],
      Eq(labels));
  const int write_count = WaitForWritesToStop("/services");
  ASSERT_THAT(
      RunMutantctl({"variant", "set", "previews", "pr-42", "--ttl", "2s"}, "",
                   token),
      ExitsWith(0, "configured"));
  daemon.Kill();
  daemon.Start();
  ASSERT_WAIT_UNTIL(GetStoredVariantLabels("previews"), IsEmpty());
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments), IsEmpty());
  ASSERT_WAIT_UNTIL(ListObjectNames(kServices), ElementsAre("shop"));
  EXPECT_EQ(proxy.CountWrites("/services"), write_count + 1);
  Json invalid_manifest = LoadExampleManifest("previews.yaml");
  RunMutantctl({"variant", "set", "previews", "pr-43", "--wait"});
  invalid_manifest["spec"]["service"]["template"] = "x";
  EXPECT_THAT(ApplyManifest(invalid_manifest), ExitsWith(1, "unknown field"));
  EXPECT_THAT(RunMutantctl({"history", "mut", "previews"}),
              ExitsWith(0, "remove expired variants"));
}

TEST_F(WorkflowTest, RejectsTokenPolicyViolationsWithReason) {
  Json previews = LoadExampleManifest("previews.yaml");
  previews["spec"]["variants"] = ParseYamlValue(
      "[{label: special, instances: 1, patch: {spec: {minReadySeconds: 0}}}]");
  ASSERT_THAT(ApplyManifest(previews, {"--wait"}), ExitsWith(0, "ready"));
  const Json initial_spec = GetStoredManifest("previews")["spec"];
  const auto set_variant = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"variant", "set", "previews", "pr-1"});
    return RunMutantctl(std::move(flags), "spec: {paused: true}",
                        GetMutationToken("previews"));
  };
  EXPECT_THAT(set_variant({"--image", "registry.example.com/shop-evil:1"}),
              ExitsWith(1, "does not list its repository"));
  EXPECT_THAT(set_variant({"--env", "LD_PRELOAD=x"}),
              ExitsWith(1, "tokenPolicy.env does not list"));
  EXPECT_THAT(set_variant({"--instances", "20"}),
              ExitsWith(1, "limit of 20 pods"));
  EXPECT_THAT(set_variant({"--patch-file", "-"}),
              ExitsWith(1, "may not set a patch"));
  EXPECT_THAT(RunMutantctl({"variant", "rm", "previews", "special"}, "",
                           GetMutationToken("previews")),
              ExitsWith(1, "a variant that has one"));
  for (const std::vector<std::string>& command :
       {std::vector<std::string>{"variant", "promote", "previews", "special"},
        {"rollback", "mut", "previews"},
        {"history", "mut", "previews"},
        {"backup", "-"}}) {
    EXPECT_THAT(RunMutantctl(command, "", GetMutationToken("previews")),
                ExitsWith(1, "resource token may only"));
  }
  EXPECT_EQ(GetStoredManifest("previews")["spec"], initial_spec);
}

TEST_F(WorkflowTest, PrunesChildrenButKeepsSpecOfExpiredGitOpsVariant) {
  Json shop = MakeMutationManifest(
      "shop",
      "[{label: old, instances: 1, expiresAt: '2020-01-01T00:00:00+02:00'}, "
      "{label: eu, instances: 1}]");
  shop["metadata"]["labels"]["kustomize.toolkit.fluxcd.io/name"] = "shop";
  ApplyWithKubectl(shop);
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"),
                    Eq("Ready: 1/1 variants ready"));
  EXPECT_THAT(ListObjectNames(kDeployments), ElementsAre("shop-eu"));
  EXPECT_THAT(RunMutantctl({"describe", "mut", "shop"}),
              ExitsWith(0, "Expired"));

  // With runtime-variants, mutantd removes the expired variant from the spec
  // and leaves the GitOps-managed base unmodified.
  shop["metadata"]["annotations"]["mutantops.neiam.org/runtime-variants"] =
      "true";
  GetBaseDeployment(shop)["metadata"]["namespace"] = ns;
  ApplyWithKubectl(shop);
  ASSERT_WAIT_UNTIL(GetLiveObject(kMutations, "shop")["spec"]["variants"],
                    SizeIs(1));
  EXPECT_EQ(GetLiveObject(kMutations, "shop")["spec"]["deployment"],
            GetBaseDeployment(shop));
}

TEST_F(WorkflowTest, ReportsRestartsInDiffWithoutWriting) {
  Json shop = MakeMutationManifest(
      "shop",
      "[{label: a, instances: 1}, {label: b, instances: 1}, {label: idle, "
      "instances: 0}, {label: pinned, instances: 1, image: 'shop:0'}]");
  EXPECT_THAT(RunMutantctl({"diff", "-f", "-"}, PrintJson(shop)),
              ExitsWith(1, "4 Deployments would be created"));
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  EXPECT_EQ(RunMutantctl({"diff", "-f", "-"}, PrintJson(shop)).exit_code, 0);
  const auto revisions = GetDeploymentRevisions();
  GetBaseContainer(shop)["image"] = "shop:2";
  shop["spec"]["variants"].erase(1);
  const CommandResult diff = RunMutantctl({"diff", "-f", "-"}, PrintJson(shop));
  EXPECT_THAT(diff,
              ExitsWith(1,
                        "2 Deployments would restart: shop-a, shop-b\n    ~ "
                        "spec.template.spec.containers[web].image: "
                        "\"shop:1\" -> \"shop:2\""));
  EXPECT_THAT(diff.standard_output,
              AllOf(HasSubstr("kept variant b"),
                    HasSubstr("1 Deployment would change: shop-idle"),
                    Not(HasSubstr("shop-pinned"))));
  EXPECT_THAT(RunMutantctl({"diff", "-f", "-", "--prune"}, PrintJson(shop)),
              ExitsWith(1, "1 Deployment would be deleted: shop-b"));
  GetBaseContainer(shop)["imagePullPolcy"] = "Always";
  EXPECT_THAT(RunMutantctl({"diff", "-f", "-"}, PrintJson(shop)),
              ExitsWith(2, "imagePullPolcy"));
  EXPECT_EQ(GetDeploymentRevisions(), revisions);
  EXPECT_EQ(GetStoredManifest("shop")["metadata"]["generation"], 1);
}

TEST_F(WorkflowTest, ExpandsMatrixRestartsOnConfigChangeAndPromotesVariant) {
  ASSERT_THAT(
      ApplyManifest(LoadExampleManifest("experiments.yaml"), {"--wait"}),
      ExitsWith(0, "5/5 variants ready"));
  EXPECT_THAT(
      ListObjectNames(kDeployments),
      ElementsAre("search-arc-bm25", "search-arc-neural", "search-large",
                  "search-lru-bm25", "search-lru-neural"));
  EXPECT_THAT(RunMutantctl(
                  {"variant", "set", "search", "arc-bm25", "--instances", "2"}),
              ExitsWith(1, "read-only"));

  auto revisions = GetDeploymentRevisions();
  RunKubectl(
      {"create", "configmap", "search-tuning", "--from-literal=depth=3"});
  revisions["search-large"] = "2";
  ASSERT_WAIT_UNTIL(GetDeploymentRevisions(), Eq(revisions));
  RunKubectl({"label", "configmap", "search-tuning", "team=search"});
  WaitForWritesToStop();
  EXPECT_EQ(GetDeploymentRevisions(), revisions);

  const int64_t revision =
      GetStoredManifest("search")["metadata"]["generation"];
  EXPECT_THAT(
      RunMutantctl({"variant", "promote", "search", "large", "--dry-run"}),
      AllOf(ExitsWith(0, "4 Deployments would restart"),
            ExitsWith(0, "would be deleted: search-large")));
  ASSERT_THAT(RunMutantctl({"variant", "promote", "search", "large", "--wait"}),
              ExitsWith(0, "4/4 variants ready"));
  EXPECT_EQ(GetStoredManifest("search")["metadata"]["generation"],
            revision + 2);
  EXPECT_EQ(GetDeploymentField(
                "search-lru-bm25",
                "/spec/template/spec/containers/0/resources/limits/memory"),
            "2Gi");
  EXPECT_EQ(GetLiveObject(kDeployments, "search-large"), nullptr);
}

TEST_F(WorkflowTest, KeepsPromotedVariantUntilSuccessorIsReady) {
  ASSERT_THAT(
      ApplyManifest(MakeMutationManifest(
                        "shop", "[{label: b, instances: 1, env: {MODE: b}}]"),
                    {"--wait"}),
      ExitsWith(0, "ready"));
  EXPECT_THAT(
      RunMutantctl({"variant", "promote", "shop", "b", "--wait"}),
      AllOf(ExitsWith(0, "b stays"), ExitsWith(0, "1/1 variants ready")));
  EXPECT_EQ(GetDeploymentRevisions()["shop-b"], "1");

  // A variant with other settings never replaces a winner that overrides
  // nothing.
  RunMutantctl(
      {"variant", "set", "shop", "other", "--env", "MODE=a", "--wait"});
  EXPECT_THAT(RunMutantctl({"variant", "promote", "shop", "b", "--wait"}),
              ExitsWith(0, "2/2 variants ready"));

  // Nor does a successor that has lost the promoted settings through a
  // rollback.
  RunMutantctl({"variant", "set", "shop", "b", "--env", "MODE=c"});
  RunMutantctl({"variant", "set", "shop", "plain", "--wait"});
  RunKubectl(
      {"annotate", "deployment/shop-plain", "mutantops.neiam.org/paused=true"});
  EXPECT_THAT(RunMutantctl({"variant", "promote", "shop", "b"}),
              ExitsWith(0, "until another variant (plain) is Ready"));
  const Json promoted = GetStoredManifest("shop");
  WaitForWritesToStop();
  ASSERT_THAT(RunMutantctl({"rollback", "mut", "shop"}),
              ExitsWith(0, "rolled back"));
  WaitForWritesToStop();
  RunKubectl(
      {"annotate", "deployment/shop-plain", "mutantops.neiam.org/paused-"});
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"),
                    Eq("Ready: 3/3 variants ready"));

  ASSERT_THAT(RunMutantctl({"rollback", "mut", "shop", "--wait", "--to",
                            PrintJson(promoted["metadata"]["generation"])}),
              ExitsWith(0, "ready"));
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments),
                    ElementsAre("shop-other", "shop-plain"));
}

TEST_F(WorkflowTest, KeepsPromotedVariantThatHasMorePodsOrService) {
  Json shop = MakeMutationManifest(
      "shop",
      "[{label: a, instances: 1}, {label: b, instances: 2, env: {MODE: b}}]");
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  EXPECT_THAT(RunMutantctl({"variant", "promote", "shop", "b", "--wait"}),
              ExitsWith(0, "2/2 variants ready"));
  shop["spec"]["variants"][0]["instances"] = 2;
  shop["spec"]["service"] = ParseYamlValue("{ports: [{port: 80}]}");
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  EXPECT_THAT(
      RunMutantctl({"variant", "promote", "shop", "b", "--wait"}),
      AllOf(ExitsWith(0, "its Service"), ExitsWith(0, "2/2 variants ready")));
}

TEST_F(WorkflowTest, RemovesOtherVariantsOnlyForWinnerThatKeepsServing) {
  ApplyManifest(MakeMutationManifest(
      "shop",
      R"([{label: broken, instances: 1, image: never-starts}, {label: idle, instances: 0},
      {label: expiring, instances: 1, expiresAt: "2999-01-01T00:00:00Z"}])"));
  ASSERT_WAIT_UNTIL(GetVariantStateSummary("shop", "expiring"),
                    StartsWith("Ready"));
  for (const char* label : {"broken", "idle"})
    EXPECT_THAT(
        RunMutantctl({"variant", "promote", "shop", label, "--remove-others"}),
        ExitsWith(1, "is not Ready with at least one pod"));
  ASSERT_THAT(RunMutantctl({"variant", "promote", "shop", "expiring",
                            "--remove-others"}),
              ExitsWith(0, "promoted"));
  EXPECT_FALSE(
      GetStoredManifest("shop")["spec"]["variants"][0].contains("expiresAt"));
}

TEST_F(WorkflowTest, PromotesSecretOnlyWithForceAndKeepsMainContainer) {
  ASSERT_THAT(ApplyManifest(
                  MakeMutationManifest(
                      "shop", R"([{label: other, instances: 1, image: "shop:2"},
      {label: acme, instances: 1, patch: {spec: {template: {spec: {
        containers: [{name: proxy, image: proxy}], volumes: [{name: keys, secret: {secretName: acme-keys}}]}}}}}])"),
                  {"--wait"}),
              ExitsWith(0, "ready"));
  EXPECT_THAT(RunMutantctl({"variant", "promote", "shop", "acme"}),
              ExitsWith(1, "every variant its Secret acme-keys"));
  EXPECT_THAT(
      RunMutantctl(
          {"variant", "promote", "shop", "acme", "--force", "--dry-run"}),
      AllOf(ExitsWith(0, "would restart: shop-"), ExitsWith(0, "acme-keys")));
  ASSERT_THAT(
      RunMutantctl({"variant", "promote", "shop", "acme", "--force", "--wait"}),
      ExitsWith(0, "ready"));
  const Json containers =
      GetDeploymentField("shop-other", "/spec/template/spec/containers");
  EXPECT_EQ(FindElementByField(containers, "name", "web")["image"], "shop:2");
  EXPECT_EQ(FindElementByField(containers, "name", "proxy")["image"], "proxy");
}

TEST_F(WorkflowTest, ReportsUnchangedImageAndRestartsVariant) {
  ASSERT_THAT(ApplyManifest(MakeMutationManifest("shop")), ExitsWith(0, ""));
  const std::vector<std::string> set_image = {
      "variant", "set",        "shop",     "pr",
      "--image", "shop:pr-42", "--ttl=1h", "--wait"};
  EXPECT_THAT(RunMutantctl(set_image), Not(ExitsWith(0, "pods not restarted")));
  EXPECT_THAT(RunMutantctl(set_image), ExitsWith(0, "pods not restarted"));
  EXPECT_THAT(RunMutantctl({"variant", "restart", "shop", "pr", "--wait"}),
              ExitsWith(0, "ready"));
  EXPECT_EQ(GetDeploymentRevisions()["shop-pr"], "2");
}

TEST_F(WorkflowTest, RestartsOnlyWhenDataThatPodsReadDiffers) {
  const auto create_config = [&](const std::string& read_value,
                                 const std::string& unread_value) {
    RunKubectl({"create", "configmap", "settings",
                "--from-literal=read=" + read_value,
                "--from-literal=unread=" + unread_value});
  };
  create_config("1", "1");
  Json shop = MakeMutationManifest("shop", "[{label: eu, instances: 1}]");
  shop["spec"]["restartOnConfigChange"] = true;
  GetBaseContainer(shop)["env"] = ParseYamlValue(
      "[{name: A, valueFrom: {configMapKeyRef: {name: settings, key: read}}}]");
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  for (const auto& [read_value, expected_revision] :
       {std::pair{"1", "1"}, {"2", "2"}}) {
    RunKubectl({"delete", "configmap", "settings"});
    WaitForWritesToStop();
    create_config(read_value, "2");
    WaitForWritesToStop();
    EXPECT_EQ(GetDeploymentRevisions()["shop-eu"], expected_revision);
  }
}

TEST_F(WorkflowTest, RestartsSecretConsumersWithoutLeakingValue) {
  RunKubectl({"create", "secret", "generic", "db", "--from-literal=pin=1234"});
  for (const char* name : {"shop", "twin"}) {
    Json mutation =
        MakeMutationManifest(name,
                             "[{label: uses, instances: 1}, {label: overrides, "
                             "instances: 1, env: {PIN: '0'}}]");
    mutation["spec"]["restartOnConfigChange"] = true;
    GetBaseContainer(mutation)["env"] = ParseYamlValue(
        "[{name: PIN, valueFrom: {secretKeyRef: {name: db, key: pin}}}]");
    ASSERT_THAT(ApplyManifest(mutation, {"--wait"}), ExitsWith(0, "ready"));
  }
  const std::string annotations_pointer = "/spec/template/metadata/annotations";
  EXPECT_NE(GetDeploymentField("shop-uses", annotations_pointer),
            GetDeploymentField("twin-uses", annotations_pointer));
  auto revisions = GetDeploymentRevisions();
  daemon.Kill();
  std::filesystem::remove_all(daemon.data_directory());
  daemon.Start();
  WaitForWritesToStop();
  EXPECT_EQ(GetDeploymentRevisions(), revisions);
  PatchWithKubectl("secret/db",
                   "[{op: replace, path: /data/pin, value: OTk5OQ==}]");
  revisions["shop-uses"] = revisions["twin-uses"] = "2";
  ASSERT_WAIT_UNTIL(GetDeploymentRevisions(), Eq(revisions));
}

TEST_F(WorkflowTest, RejectsInvalidPatchOrMatrixFromApiAndKubectl) {
  const Json valid_manifest =
      MakeMutationManifest("shop", "[{label: eu, instances: 1}]");
  ASSERT_THAT(ApplyManifest(valid_manifest, {"--wait"}), ExitsWith(0, "ready"));
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{variants: [{label: eu, instances: 2, patch: {metadata: {name: "
       "other}}}]}",
       "patch.metadata.name: a patch cannot change"},
      {"{variants: [{label: eu, instances: 2, patch: {spec: {selector: "
       "{matchLabels: {a: b}}}}}]}",
       "patch.spec.selector"},
      {"{variants: [{label: eu, instances: 2, patch: {spec: {template: "
       "{metadata: {labels: {mutation: us}}}}}}]}",
       "labels.mutation"},
      {"{matrix: {env: {A: [x.y, x-y]}}}", "generates the label \"x-y\""},
      {"{matrix: {env: {A: [eu]}}}", "generates the label \"eu\""},
      {"{matrix: {env: {A: &v [a, b, c, d, e, f], B: *v, C: *v, D: *v}}}",
       "at most 1000 variants"}};
  for (const auto& [spec, expected_error] : cases) {
    Json invalid_manifest = valid_manifest;
    invalid_manifest["spec"].update(ParseYamlValue(spec));
    EXPECT_THAT(ApplyManifest(invalid_manifest), ExitsWith(1, expected_error));
    ApplyWithKubectl(invalid_manifest);
    ASSERT_WAIT_UNTIL(GetProgressSummary("shop"),
                      AllOf(HasSubstr("Invalid"), HasSubstr(expected_error)));
    ApplyWithKubectl(valid_manifest);
    ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("Ready"));
  }
  EXPECT_THAT(ListObjectNames(kDeployments), ElementsAre("shop-eu"));
  EXPECT_EQ(GetDeploymentField("shop-eu", "/metadata/generation"), 1);
}

class StagedRolloutTest : public WorkflowTest {
 protected:
  static constexpr char kStableImage[] = "registry.example.com/app:1.0";

  void SetUp() override {
    StartDaemonViaProxy();
    tenants["spec"]["rollout"]["bakeTime"] = "1s";
    ASSERT_THAT(ApplyManifest(tenants), ExitsWith(0, ""));
    for (const char* tenant : {"t0", "t1", "t2", "t3", "t4"})
      RunMutantctl({"variant", "set", "tenants", tenant});
    ASSERT_THAT(RunMutantctl({"wait", "mut", "tenants"}), ExitsWith(0, "5/5"));
  }

  CommandResult ApplyImage(const std::string& image,
                           std::vector<std::string> flags = {}) {
    GetBaseContainer(tenants)["image"] = image;
    return ApplyManifest(tenants, std::move(flags));
  }

  Json tenants = LoadExampleManifest("tenants.yaml");
};

TEST_F(StagedRolloutTest, HaltsOnFaultyImageAndKeepsNewVariantsOnRollback) {
  const CommandResult apply_result = ApplyImage("crashes:2", {"--wait"});
  EXPECT_THAT(apply_result,
              ExitsWith(1, "the new base has reached 2 of 5 variants"));
  EXPECT_THAT(
      apply_result.standard_error,
      AllOf(HasSubstr("failed at variant \"t"), HasSubstr("exit code 3")));
  EXPECT_THAT(RunMutantctl({"variant", "set", "tenants", "late", "--wait"}),
              ExitsWith(0, "ready"));
  EXPECT_EQ(GetDeploymentImage("app-late"), kStableImage);
  EXPECT_THAT(RunMutantctl({"history", "mut", "tenants"}),
              ExitsWith(0, "containers[web].image=\"crashes:2\""));

  EXPECT_THAT(RunMutantctl({"rollback", "mut", "tenants", "--wait"}),
              ExitsWith(0, "6/6 variants ready"));
  EXPECT_EQ(GetDeploymentImage("app-t0"), kStableImage);
  EXPECT_THAT(ListDeploymentsThatRanImage("crashes:2"),
              ElementsAre("app-t0", "app-t1"));
  EXPECT_THAT(ApplyImage("app:3", {"--wait"}),
              ExitsWith(0, "6/6 variants ready"));
  EXPECT_THAT(ListDeploymentsThatRanImage("app:3"), SizeIs(6));
  ASSERT_WAIT_UNTIL(ListObjectNames(kControllerRevisions),
                    ElementsAre(HasSubstr("stable"), HasSubstr("variants")));
}

TEST_F(StagedRolloutTest, PreservesRolloutStateAfterCrashAndStoreLoss) {
  tenants["spec"]["rollout"]["autoRollback"] = true;
  ASSERT_THAT(ApplyImage("never-starts:2"), ExitsWith(0, ""));
  RestartWithoutStoreOrLease();
  ASSERT_WAIT_UNTIL(GetStoredManifest("tenants")["status"]["rollout"],
                    Eq(ParseYamlValue("{state: RolledBack, reached: 0}")));
  RestartWithoutStoreOrLease();
  ASSERT_WAIT_UNTIL(GetProgressSummary("tenants"), HasSubstr("RolloutHalted"));
  ASSERT_WAIT_UNTIL(GetStoredManifest("tenants")["status"]["summary"],
                    Eq("5/5 variants ready"));
  WaitForWritesToStop();
  EXPECT_EQ(GetDeploymentImage("app-t0"), kStableImage);
  EXPECT_THAT(ListDeploymentsThatRanImage("never-starts:2"),
              ElementsAre("app-t0", "app-t1"));

  // With a healthy base that becomes ready slowly, each stage must complete
  // before the next starts.
  GetBaseDeployment(tenants)["spec"].update(
      ParseYamlValue("{minReadySeconds: 2, progressDeadlineSeconds: 60}"));
  ASSERT_THAT(ApplyImage("app:3"), ExitsWith(0, ""));
  size_t last_updated_count = 0;
  WaitUntil("the rollout to complete", [&] {
    std::vector<std::string> rolling_deployments;
    ValueOrThrow(control_plane.client().List(
        {kDeployments, ns}, [&](const Json& deployment) {
          if (GetIntAt(deployment, {"status", "replicas"}) > 1)
            rolling_deployments.push_back(
                GetStringAt(deployment, {"metadata", "name"}));
        }));
    EXPECT_THAT(rolling_deployments, SizeIs(testing::Le(2)));
    if (const size_t updated_count =
            ListDeploymentsThatRanImage("app:3").size();
        std::exchange(last_updated_count, updated_count) != updated_count)
      RestartWithoutStoreOrLease();
    return GetProgressSummary("tenants").starts_with("Ready");
  });
  EXPECT_EQ(last_updated_count, 5);
}

TEST_F(StagedRolloutTest, IgnoresFailureOfVariantUnreadyBeforeRollout) {
  RunMutantctl({"variant", "set", "tenants", "t0", "--image", "crashes:own"});
  RunMutantctl(
      {"variant", "set", "tenants", "t1", "--instances", "0", "--wait"});
  ASSERT_WAIT_UNTIL(GetVariantStateSummary("tenants", "t0"),
                    HasSubstr("deadline"));
  ApplyImage("app:2");
  ASSERT_WAIT_UNTIL(GetStoredManifest("tenants")["status"]["rollout"],
                    Eq(ParseYamlValue("{state: Degraded, reached: 5}")));

  GetBaseContainer(tenants)["imagePullPolcy"] = "Always";
  EXPECT_THAT(ApplyImage("app:3"), ExitsWith(1, "imagePullPolcy"));
  ASSERT_WAIT_UNTIL(GetProgressSummary("tenants"),
                    HasSubstr("failed at variant \"t2\""));
  EXPECT_THAT(ListDeploymentsThatRanImage("app:3"), IsEmpty());
}

TEST_F(WorkflowTest, RollsBackBadBaseAppliedTogetherWithRollout) {
  Json shop = MakeMutationManifest(
      "shop", "[{label: a, instances: 1}, {label: b, instances: 1}]");
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  shop["spec"]["rollout"]["autoRollback"] = true;
  GetBaseContainer(shop)["image"] = "not-found";
  EXPECT_THAT(ApplyManifest(shop, {"--wait"}),
              ExitsWith(1, "reverted to the last stable base"));
  ASSERT_WAIT_UNTIL(GetDeploymentImage("shop-a"), Eq("shop:1"));
  EXPECT_THAT(RunMutantctl({"variant", "set", "shop", "late", "--wait"}),
              ExitsWith(0, "ready"));
  EXPECT_EQ(GetDeploymentImage("shop-late"), "shop:1");
}

TEST_F(WorkflowTest, RollsBackToBaseOnWhichOnlyOwnImageOfVariantFailed) {
  Json shop = MakeMutationManifest("shop",
                                   "[{label: a, instances: 1}, {label: pr, "
                                   "instances: 1, image: not-found}]");
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}),
              ExitsWith(1, "manifest unknown"));
  WaitForWritesToStop();
  GetBaseContainer(shop)["image"] = "crashes";
  ApplyManifest(shop);
  EXPECT_THAT(RunMutantctl({"rollback", "mut", "shop"}),
              ExitsWith(0, "rolled back to revision 1"));
}

TEST_F(WorkflowTest, NeverRollsBackToInvalidFirstBase) {
  Json shop = MakeMutationManifest("shop", "[{label: a, instances: 1}]");
  shop["spec"]["rollout"] = Json::object();
  GetBaseContainer(shop)["imagee"] = "shop:1";
  ASSERT_THAT(ApplyManifest(shop), ExitsWith(1, "imagee"));
  GetBaseContainer(shop).erase("imagee");
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  EXPECT_THAT(RunMutantctl({"rollback", "mut", "shop"}),
              ExitsWith(1, "no other base"));
}

TEST_F(WorkflowTest, RemovesLaterMatrixVariantsOnRollbackOnlyWithPrune) {
  Json shop = MakeMutationManifest("shop");
  for (const char* mode : {"a", "b"}) {
    shop["spec"]["matrix"]["env"]["MODE"].push_back(mode);
    ASSERT_THAT(ApplyManifest(shop), ExitsWith(0, ""));
  }
  EXPECT_THAT(RunMutantctl({"rollback", "mut", "shop", "--to=1", "--all"}),
              ExitsWith(1, "would delete the variants b; set --prune"));
}

TEST_F(WorkflowTest, BakesBaseThatReplacesFailingOne) {
  Json shop = MakeMutationManifest("shop", "[{label: a, instances: 1}]");
  shop["spec"]["rollout"] = Json::object();
  ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  RunMutantctl({"variant", "set", "shop", "a", "--image=never-starts"});
  WaitForWritesToStop();
  GetBaseContainer(shop)["image"] = "shop:2";
  ApplyManifest(shop);
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("bakes until"));
  EXPECT_THAT(RunMutantctl({"variant", "promote", "shop", "a"}),
              ExitsWith(1, "rollout of the current base is Progressing"));
}

TEST_F(WorkflowTest, NeverRollsBackToBaseThatWasRolledBackFrom) {
  Json shop = MakeMutationManifest("shop", "[{label: a, instances: 1}]");
  for (const char* image : {"shop:1", "shop:2", "shop:3"}) {
    GetBaseContainer(shop)["image"] = image;
    ASSERT_THAT(ApplyManifest(shop, {"--wait"}), ExitsWith(0, "ready"));
  }
  for (const char* expected_image : {"shop:2", "shop:1"}) {
    ASSERT_THAT(RunMutantctl({"rollback", "mut", "shop", "--wait"}),
                ExitsWith(0, "ready"));
    EXPECT_EQ(GetDeploymentImage("shop-a"), expected_image);
  }
  EXPECT_THAT(RunMutantctl({"rollback", "mut", "shop"}),
              ExitsWith(1, "no other base"));
}

TEST_F(WorkflowTest, RestoresBackupAndRollsBackDeletedResource) {
  ASSERT_THAT(
      ApplyManifest(MakeMutationManifest("shop", "[{label: eu, instances: 1}]"),
                    {"--wait"}),
      ExitsWith(0, "ready"));
  const TempDirectory temp_directory;
  const std::string backup_path = temp_directory / "backup.db";
  ASSERT_THAT(RunMutantctl({"backup", backup_path}), ExitsWith(0, "wrote"));
  EXPECT_EQ(
      std::filesystem::status(backup_path).permissions(),
      std::filesystem::perms::owner_read | std::filesystem::perms::owner_write);
  const std::string revoked_token = GetMutationToken("shop");
  RunMutantctl({"token", "rotate", "shop"});
  RunMutantctl({"variant", "set", "shop", "us", "--wait"});
  const auto run_restore = [&](const std::string& file) {
    return mutant::RunCommand({{GetBuildOutputPath("server/mutantd"), "restore",
                                file, "--data-dir", daemon.data_directory()}});
  };
  EXPECT_THAT(run_restore(backup_path), ExitsWith(1, "in use"));
  daemon.Kill();
  EXPECT_THAT(
      run_restore(temp_directory.WriteFile("junk.db", std::string(5000, 'x'))),
      ExitsWith(1, "corrupt"));
  EXPECT_THAT(run_restore(backup_path), ExitsWith(0, "replaced-"));
  daemon.Start({"--offline"});
  EXPECT_THAT(GetStoredVariantLabels("shop"), ElementsAre("eu"));
  EXPECT_THAT(RunMutantctl({"get", "mut", "shop"}, "", revoked_token),
              ExitsWith(1, "the token is missing or invalid"));
  daemon.Stop();
  StartDaemonViaProxy();
  ASSERT_WAIT_UNTIL(GetStoredVariantLabels("shop"), ElementsAre("eu", "us"));

  RunKubectl({"delete", "mut", "shop"});
  ASSERT_WAIT_UNTIL(GetStoredManifest("shop"), Eq(nullptr));
  EXPECT_THAT(RunMutantctl({"rollback", "mut", "shop", "--wait"}),
              ExitsWith(0, "2/2 variants ready"));
  EXPECT_THAT(RunMutantctl({"rollback", "mut", "shop"}),
              ExitsWith(1, "no other base"));
  EXPECT_THAT(RunMutantctl({"rollback", "mut", "shop", "--to", "1", "--all",
                            "--prune", "--wait"}),
              ExitsWith(0, "1/1 variants ready"));

  // A backup copied over the database of a crashed process would be combined
  // with that database's WAL, so mutantd must refuse to start.
  daemon.Kill();
  std::filesystem::copy_file(backup_path,
                             daemon.data_directory() + "/mutantd.db",
                             std::filesystem::copy_options::overwrite_existing);
  EXPECT_THAT(
      [&] { daemon.Start(); },
      testing::ThrowsMessage<std::runtime_error>(HasSubstr("mutantd restore")));
  daemon.Kill();
}

}  // namespace
}  // namespace mutant
