// Tests of rollouts, crashes, migrations and requests on real pods.

#include "tests/node/node.h"

#include <filesystem>
#include <iostream>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"

namespace mutant {
namespace {

// One control plane and one node serve all tests.
class NodeEnvironment : public ::testing::Environment {
 public:
  void SetUp() override {
    control_plane.emplace(ControlPlane::Options{.for_real_node = true});
    node_.emplace(*control_plane);
  }
  void TearDown() override {
    node_.reset();
    control_plane.reset();
  }

  std::optional<ControlPlane> control_plane;

 private:
  std::optional<Node> node_;
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
auto* const kNodeEnvironment = static_cast<NodeEnvironment*>(
    ::testing::AddGlobalTestEnvironment(new NodeEnvironment));

std::string FormatImage(std::string_view tag) {
  return absl::StrCat(kNodeRegistry, "/app:", tag);
}

// Sends requests through the Ingress controller until it is stopped.
class RequestLoop {
 public:
  explicit RequestLoop(const std::string& host)
      : thread_([this, host](const std::stop_token& stop_token) {
          for (; !stop_token.stop_requested();
               absl::SleepFor(absl::Milliseconds(20)))
            responses_.push_back(Node::FetchThroughIngress(host));
        }) {}

  std::vector<std::string> Stop() {
    thread_ = {};
    return responses_;
  }

 private:
  std::vector<std::string> responses_;
  std::jthread thread_;
};

class NodeTest : public ClusterTest {
 protected:
  NodeTest() : ClusterTest(*kNodeEnvironment->control_plane) {
    GetBaseContainer(shop).update(ParseYamlValue(
        "{readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}}"));
    GetBaseContainer(shop)["image"] = FormatImage("1");
    GetBasePodSpec()["terminationGracePeriodSeconds"] = 3;
  }

  void SetUp() override { StartDaemonWithoutProxy(); }
  void TearDown() override {
    if (HasFailure()) std::cerr << RunKubectl({"get", "pods,events"});
    ClusterTest::TearDown();
    RunKubectl({"delete", "namespace", ns, "--wait=false"});
  }

  Json& GetBasePodSpec() {
    return GetBaseDeployment(shop)["spec"]["template"]["spec"];
  }

  CommandResult ApplyTag(std::string_view tag,
                         std::vector<std::string> flags = {"--wait"}) {
    GetBaseContainer(shop)["image"] = FormatImage(tag);
    flags.insert(flags.begin(), {"apply", "-f", "-", "--timeout=3m"});
    return RunMutantctl(std::move(flags), PrintJson(shop));
  }

  void CreateTenants(int tenant_count, const std::string& rollout) {
    shop["spec"]["rollout"] = ParseYamlValue(rollout);
    shop["spec"]["variants"].clear();
    for (int i = 0; i < tenant_count; ++i)
      shop["spec"]["variants"].push_back(
          {{"label", absl::StrCat("t", i)}, {"instances", 1}});
    ASSERT_THAT(ApplyTag("1"), ExitsWith(0, "ready"));
  }

  // Routes the host `ns` to `service`, and waits for `expected_response`.
  void CreateIngress(const std::string& service,
                     const std::string& expected_response) {
    RunKubectl({"create", "ingress", "shop",
                absl::StrCat("--rule=", ns, "/*=", service, ":80")});
    ASSERT_WAIT_UNTIL(Node::FetchThroughIngress(ns), Eq(expected_response));
  }

  Json shop = MakeMutationManifest("shop", "[{label: eu, instances: 1}]");
};

TEST_F(NodeTest, RollsBackReleaseThatCrashesAfterTenSeconds) {
  ASSERT_NO_FATAL_FAILURE(
      CreateTenants(10, "{maxConcurrent: 2, autoRollback: true}"));
  EXPECT_THAT(ApplyTag("crashes"),
              AllOf(ExitsWith(1, "exit code 7"),
                    ExitsWith(1, "cannot reach the database")));
  ASSERT_WAIT_UNTIL(GetStoredManifest("shop")["status"]["rollout"],
                    Eq(ParseYamlValue("{state: RolledBack, reached: 0}")));
  ASSERT_WAIT_UNTIL(GetStoredManifest("shop")["status"]["summary"],
                    Eq("10/10 variants ready"));
  EXPECT_THAT(ListDeploymentsThatRanImage(FormatImage("crashes")),
              ElementsAre("shop-t0", "shop-t1"));
  EXPECT_EQ(GetDeploymentImage("shop-t0"), FormatImage("1"));

  // A rollback does not bake, and a second one does not return to the failure.
  EXPECT_THAT(
      RunMutantctl({"rollback", "mut", "shop", "--wait", "--timeout=30s"}),
      ExitsWith(0, "10/10 variants ready"));
  EXPECT_THAT(RunMutantctl({"rollback", "mut", "shop"}),
              ExitsWith(1, "no other base"));
}

TEST_F(NodeTest, CompletesBothBakesDespiteKillAndStoreLoss) {
  constexpr absl::Duration kBakeTime = absl::Seconds(12);
  ASSERT_NO_FATAL_FAILURE(
      CreateTenants(2, "{maxConcurrent: 1, bakeTime: 12s}"));
  ASSERT_THAT(ApplyTag("2", {}), ExitsWith(0, ""));
  const auto get_ready_time = [&](const std::string& label) {
    return ParseTimestamp(
               RunKubectl(
                   {"get", "pods", "-l", "mutation=" + label,
                    "--sort-by=.metadata.creationTimestamp", "-o",
                    R"(jsonpath={.items[-1].status.conditions[?(@.type=="Ready")].lastTransitionTime})"}))
        .value();
  };

  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"),
                    HasSubstr("1 of 2 variants, and bakes"));
  daemon.Kill();
  daemon.Start();
  ASSERT_WAIT_UNTIL(GetDeploymentImage("shop-t1"), Eq(FormatImage("2")));
  EXPECT_GE(absl::Now() - get_ready_time("t0"), kBakeTime);

  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"),
                    HasSubstr("2 of 2 variants, and bakes"));
  RestartWithoutStoreOrLease();
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), StartsWith("Ready"));
  EXPECT_GE(absl::Now() - get_ready_time("t1"), kBakeTime);
}

TEST_F(NodeTest, HaltsOnCrashThatHappenedWhileDown) {
  ASSERT_NO_FATAL_FAILURE(CreateTenants(2, "{maxConcurrent: 1, bakeTime: 5s}"));
  ASSERT_THAT(ApplyTag("crashes", {}), ExitsWith(0, ""));
  ASSERT_WAIT_UNTIL(GetProgressSummary("shop"), HasSubstr("bakes until"));
  daemon.Kill();
  ASSERT_WAIT_UNTIL(RunKubectl({"get", "pods", "-l", "mutation=t0"}),
                    ContainsRegex("1/1 +Running +1 "));
  daemon.Start();
  ASSERT_WAIT_UNTIL(
      GetProgressSummary("shop"),
      AllOf(StartsWith("RolloutHalted"), HasSubstr("exit code 7")));
  EXPECT_EQ(GetDeploymentImage("shop-t1"), FormatImage("1"));
}

TEST_F(NodeTest, FailsWaitOnCrashLoopAndOnMissingImage) {
  ASSERT_THAT(ApplyTag("1"), ExitsWith(0, "ready"));
  GetBaseContainer(shop)["env"] =
      ParseYamlValue("[{name: CRASH_AFTER, value: '0'}]");
  const auto get_final_error = [&](std::string_view tag) {
    const CommandResult result = ApplyTag(tag);
    EXPECT_EQ(result.exit_code, 1);
    return result.standard_error.substr(
        result.standard_error.rfind("\nerror: ") + 1);
  };
  EXPECT_THAT(
      get_final_error("crashes"),
      HasSubstr(
          "CrashLoopBackOff: Error, exit code 7: cannot reach the database"));
  EXPECT_THAT(get_final_error("missing"),
              AllOf(HasSubstr("app:missing"), Not(HasSubstr("exit code"))));
  EXPECT_THAT(GetProgressSummary("shop"), StartsWith("Failed"));
}

TEST_F(NodeTest, AnswersEveryRequestToWinnerDuringPromotion) {
  shop["spec"].update(ParseYamlValue(R"(
    service: {ports: [{port: 80, targetPort: 8080}]}
    variants: [{label: a, instances: 1, env: {MODE: a}}, {label: b, instances: 1, env: {MODE: b}},
               {label: c, instances: 1, env: {MODE: c}}])"));
  ASSERT_THAT(ApplyTag("1"), ExitsWith(0, "ready"));
  ASSERT_NO_FATAL_FAILURE(CreateIngress("shop-b", "1 b"));
  RequestLoop requests(ns);
  EXPECT_THAT(RunMutantctl({"variant", "promote", "shop", "b", "--wait"}),
              ExitsWith(0, "variant b stays, without its overrides"));
  EXPECT_THAT(RunMutantctl({"variant", "promote", "shop", "b",
                            "--remove-others", "--wait"}),
              ExitsWith(0, "1/1 variants ready"));
  ASSERT_WAIT_UNTIL(ListObjectNames(kPods), ElementsAre(StartsWith("shop-b-")));
  EXPECT_THAT(requests.Stop(), AllOf(SizeIs(Ge(10)), ::testing::Each("1 b")));
}

TEST_F(NodeTest, AnswersEveryRequestToOldServiceDuringRename) {
  shop["spec"]["service"] =
      ParseYamlValue("{ports: [{port: 80, targetPort: 8080}]}");
  ASSERT_THAT(ApplyTag("1"), ExitsWith(0, "ready"));
  ASSERT_NO_FATAL_FAILURE(CreateIngress("shop-eu", "1"));
  RequestLoop requests(ns);
  GetBaseDeployment(shop)["metadata"]["name"] = "store";
  EXPECT_THAT(ApplyTag("1", {"--dry-run"}),
              AllOf(ExitsWith(0, "Deployment would be deleted: shop-eu"),
                    ExitsWith(0, "would be created: store-eu")));
  ASSERT_THAT(ApplyTag("1"), ExitsWith(0, "ready"));
  ASSERT_WAIT_UNTIL(ListObjectNames(kPods),
                    ElementsAre(StartsWith("store-eu-")));
  EXPECT_THAT(requests.Stop(), AllOf(SizeIs(Ge(10)), ::testing::Each("1")));

  ASSERT_THAT(RunMutantctl({"variant", "rm", "shop", "eu", "--wait"}),
              ExitsWith(0, ""));
  ASSERT_WAIT_UNTIL(ListObjectNames(kServices), IsEmpty());
}

TEST_F(NodeTest, RunsMigrationWithImageAndDatabaseOfVariant) {
  GetBaseContainer(shop)["env"] =
      ParseYamlValue("[{name: DB, value: production}]");
  Json migration = ParseYamlValue(R"(
    name: migrate
    command: [sh, -c, 'echo "database $DB"; cat /main.sh']
    env: [{name: DB, value: production}])");
  migration["image"] = FormatImage("1");
  GetBasePodSpec()["initContainers"].push_back(migration);
  shop["spec"]["variants"][0].update(
      {{"image", FormatImage("2")}, {"env", {{"DB", "scratch"}}}});
  ASSERT_THAT(ApplyTag("1"), ExitsWith(0, "ready"));
  EXPECT_THAT(RunKubectl({"logs", "deployment/shop-eu", "-c", "migrate"}),
              StartsWith("database scratch\nTAG=2"));
}

TEST_F(NodeTest, InstallsChartFromPackagedImage) {
  ASSERT_EQ(daemon.Stop(), 0);
  const TempDirectory directory;
  const std::string repository = absl::StrCat(kNodeRegistry, "/mutantd");
  RunCommandOrThrow({{"deploy/package/package.sh", ".", directory.path()},
                     {{"TMPDIR", directory.path()}}});
  RunCommandOrThrow({{"crane", "push", directory / "mutantd-image.tar",
                      repository + ":test"}});
  Json volume = ParseYamlValue(R"(
    apiVersion: v1
    kind: PersistentVolume
    metadata: {name: store}
    spec:
      capacity: {storage: 1Gi}
      accessModes: [ReadWriteOnce]
      nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}]}})");
  volume["spec"]["local"]["path"] = "/run/store";
  std::filesystem::create_directory("/run/store");
  ApplyWithKubectl(volume);

  ASSERT_THAT(RunHelm({"install", "mutantd", "deploy/helm/mutantd", "--wait",
                       "--timeout=90s",
                       absl::StrCat("--set=image.tag=test,image.repository=",
                                    repository, ",namespaces={", ns, "}")}),
              ExitsWith(0, "deployed"))
      << RunKubectl({"logs", "mutantd-0"});
  ApplyWithKubectl(shop);
  RunKubectl({"wait", "--for=condition=Ready", "mut/shop", "--timeout=60s"});
  EXPECT_THAT(RunKubectl({"logs", "mutantd-0"}), Not(HasSubstr("forbidden")));
}

}  // namespace
}  // namespace mutant
