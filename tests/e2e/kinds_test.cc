// Tests of Master, of CoderControlPlane, and of all seven kinds together.

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "tests/e2e/fixture/fixture.h"
#include "tests/e2e/fixture/published_schema.h"
#include "tests/harness/test_registry.h"
#include "tests/harness/test_vault.h"

namespace mutant {
namespace {

constexpr char kAllKinds[] =
    "Mutation,MutantDeployment,ControllerState,UnlockNode,KCD,Master,"
    "CoderControlPlane";

// Runs real `weed master` processes with the command line that mutantd renders.
// Only addresses, ports and directories are substituted.
class QuorumTest : public ::testing::Test {
 protected:
  // The member whose address sorts first bootstraps the quorum. In a
  // StatefulSet, that is member 0.
  QuorumTest() { std::ranges::sort(ports_); }

  void StartMember(int member_index, int size) {
    Json master = LoadExampleManifest("seaweed.yaml");
    master["spec"]["size"] = size;
    const Json rendered = ParseJsonOrNull(
        RunCommandOrThrow({{GetBuildOutputPath("server/mutantd"), "render",
                            "-f", "-", "-o", "json"},
                           {},
                           PrintJson(master)}));
    const Json container = FindElementByField(
        rendered["items"], "kind",
        "StatefulSet")["spec"]["template"]["spec"]["containers"][0];
    readiness_path_ = container["readinessProbe"]["httpGet"]["path"];
    const std::string directory = temp_directory_ / absl::StrCat(member_index);
    std::filesystem::create_directory(directory);
    const std::string domain = ".weed-master.default.svc";
    std::vector<std::pair<std::string, std::string>> substitutions = {
        {"$(POD_NAME)" + domain, "127.0.0.1"},
        {"0.0.0.0", "127.0.0.1"},
        {"-port=9333", absl::StrCat("-port=", ports_.at(member_index))},
        {"/data", directory}};
    for (int i = 0; i < size; ++i)
      substitutions.emplace_back(
          absl::StrCat("weed-master-", i, domain, ":9333"),
          absl::StrCat("127.0.0.1:", ports_.at(i)));
    Command command = {GetStringListAt(container, {"command"}),
                       {{"HOME", directory}}};
    for (const std::string& argument : GetStringListAt(container, {"args"}))
      command.arguments.push_back(absl::StrReplaceAll(argument, substitutions));
    members[member_index] = StartProcess(command);
  }

  http::Response SendHttpGet(int member_index, const std::string& path) {
    return http_
        .Send({.url = absl::StrCat("http://127.0.0.1:", ports_.at(member_index),
                                   path),
               .timeout = absl::Seconds(2)})
        .value_or(http::Response());
  }
  Json GetClusterStatus(int member_index) {
    return ParseJsonOrNull(SendHttpGet(member_index, "/cluster/status").body);
  }

  // Waits until every member is ready and reports the same leader, and returns
  // the leader's index.
  int WaitForLeader() {
    int leader_index = -1;
    WaitUntil(
        "a leader",
        [&] {
          leader_index = -1;
          std::set<std::string> reported_leaders;
          for (const auto& [member_index, process] : members) {
            const Json status = GetClusterStatus(member_index);
            reported_leaders.insert(
                SendHttpGet(member_index, readiness_path_).status == 200
                    ? GetStringAt(status, {"Leader"})
                    : "");
            if (GetBoolAt(status, {"IsLeader"})) leader_index = member_index;
          }
          return leader_index >= 0 && reported_leaders.size() == 1 &&
                 !reported_leaders.contains("");
        },
        absl::Minutes(3));
    return leader_index;
  }

  // Starts a volume server with an empty directory, makes the leader allocate a
  // volume on it, and stops it. Returns the lowest ID that it received.
  int64_t AllocateVolumeId(int leader_index) {
    const TempDirectory volume_directory;
    const std::unique_ptr<Process> volume_server = StartProcess(
        {{"weed", "volume", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
          absl::StrCat("-port=", ports_[3]), "-dir=" + volume_directory.path(),
          absl::StrCat("-mserver=127.0.0.1:", ports_.at(leader_index))}});
    int64_t volume_id = 0;
    WaitUntil("a volume", [&] {
      SendHttpGet(leader_index, "/vol/grow?count=1");
      // A request that timed out may also have allocated a volume.
      const int64_t max_id =
          GetIntAt(GetClusterStatus(leader_index), {"MaxVolumeId"});
      for (volume_id = 1; volume_id <= max_id; ++volume_id) {
        if (std::filesystem::exists(volume_directory /
                                    absl::StrCat(volume_id, ".dat")))
          return true;
      }
      return false;
    });
    return volume_id;
  }

  void StopAllMembers() {
    for (const auto& [member_index, process] : members)
      process->SendSignal(SIGTERM);
    for (const auto& [member_index, process] : members)
      process->Wait(absl::Seconds(20));
    members.clear();
  }

  std::map<int, std::unique_ptr<Process>> members;

 private:
  // Returns a free port such that port + 10000, the gRPC port, is also free.
  static int FindFreePortPair() {
    while (true) {
      if (const int port = FindFreePort();
          port < 22'000 && FindFreePort(port + 10'000) == port + 10'000)
        return port;
    }
  }

  TempDirectory temp_directory_;
  http::Client http_;
  std::string readiness_path_;
  std::array<int, 4> ports_ = {FindFreePortPair(), FindFreePortPair(),
                               FindFreePortPair(), FindFreePortPair()};
};

TEST_F(QuorumTest, IgnoresNewPeersAndKeepsVolumeIdsAcrossRestart) {
  StartMember(0, 1);
  WaitForLeader();
  AllocateVolumeId(0);
  // A resize must go through size 0 because a running master ignores new peers
  // and remains the leader of its own quorum.
  StartMember(1, 3);
  ASSERT_WAIT_UNTIL(SendHttpGet(1, "/").status != 0 ||
                        absl::StrContains(members[1]->ReadStderr(), "Raft"),
                    Eq(true));
  EXPECT_EQ(GetClusterStatus(0)["IsLeader"], true);
  EXPECT_EQ(GetClusterStatus(0)["Peers"], nullptr);
  StopAllMembers();

  StartMember(0, 1);
  WaitForLeader();
  ASSERT_WAIT_UNTIL(GetIntAt(GetClusterStatus(0), {"MaxVolumeId"}), Ge(1));
}

TEST_F(QuorumTest, ReelectsLeaderAndShrinksFromThreeToOne) {
  for (int member_index = 0; member_index < 3; ++member_index)
    StartMember(member_index, 3);
  const int first_leader = WaitForLeader();
  members.erase(first_leader);
  EXPECT_NE(WaitForLeader(), first_leader);
  StopAllMembers();

  StartMember(0, 1);
  EXPECT_EQ(WaitForLeader(), 0);
}

// Why mutantd does not resize a quorum itself: the remaining member may lag,
// and only an online volume server reports the IDs that are in use.
TEST_F(QuorumTest, ReusesVolumeIdAfterShrinkingToLaggingMember) {
  for (int member_index = 0; member_index < 3; ++member_index)
    StartMember(member_index, 3);
  WaitForLeader();
  members.erase(0);
  const int64_t allocated_id = AllocateVolumeId(WaitForLeader());
  members.clear();

  StartMember(0, 1);
  EXPECT_EQ(AllocateVolumeId(WaitForLeader()), allocated_id);
}

class KindsTest : public ClusterTest {
 protected:
  void SetUp() override {
    RunKubectl({"label", "namespace", ns,
                "pod-security.kubernetes.io/warn=restricted"});
    StartDaemonViaProxy({"--kinds", kAllKinds});
  }
};

TEST_F(KindsTest, ResizesMasterOnlyThroughZeroAndRetainsClaims) {
  Json master = LoadExampleManifest("seaweed.yaml");
  const auto resize = [&](int size) {
    master["spec"]["size"] = size;
    return ApplyManifest(master, {"--wait"});
  };
  const CommandResult create_result = resize(3);
  ASSERT_THAT(create_result, ExitsWith(0, "3/3 masters ready"));
  EXPECT_EQ(create_result.standard_error, "");
  EXPECT_EQ(GetStoredManifest("weed", "master")["status"]["nodes"],
            ParseYamlValue("[weed-master-0, weed-master-1, weed-master-2]"));
  EXPECT_THAT(resize(2), ExitsWith(1, "odd number"));
  EXPECT_THAT(resize(1), ExitsWith(1, "set the size to 0"));
  EXPECT_THAT(resize(5), ExitsWith(1, "cannot grow"));
  EXPECT_EQ(
      GetLiveObject(kStatefulSets, "weed-master")["metadata"]["generation"], 1);
  master["spec"]["storage"] = "5Gi";
  EXPECT_THAT(resize(3), ExitsWith(1, "set it back to 1Gi"));
  master["spec"].erase("storage");
  EXPECT_THAT(resize(0), ExitsWith(0, "0/0"));
  EXPECT_THAT(resize(1), ExitsWith(0, "1/1"));

  // Neither edit increments the StatefulSet's generation, and neither may cause
  // a reconcile loop.
  RunKubectl(
      {"label", "statefulset", "weed-master", "app.kubernetes.io/name-"});
  RunKubectl({"patch", "service", "weed-master", "-p",
              R"({"spec": {"publishNotReadyAddresses": false}})"});
  ASSERT_WAIT_UNTIL(
      GetLiveObject(kServices,
                    "weed-master")["spec"]["publishNotReadyAddresses"],
      Eq(true));
  WaitForWritesToStop();
  EXPECT_THAT(RunMutantctl({"wait", "master", "weed"}), ExitsWith(0, "ready"));
  RunMutantctl({"delete", "master", "weed"});
  ASSERT_WAIT_UNTIL(ListObjectNames(kPods), IsEmpty());
  EXPECT_THAT(ListObjectNames(kPersistentVolumeClaims), SizeIs(3));
  EXPECT_THAT(resize(5), ExitsWith(1, "a quorum of 3 cannot grow"));
  EXPECT_THAT(ListObjectNames(kStatefulSets), IsEmpty());
  master["spec"]["storage"] = "2GB";
  EXPECT_THAT(resize(3), ExitsWith(1, "spec.storage: must be a size"));
}

TEST_F(KindsTest, GrowsMasterAfterClaimsAreDeleted) {
  Json master = LoadExampleManifest("seaweed.yaml");
  for (const int size : {0, 1, 0}) {
    master["spec"]["size"] = size;
    ASSERT_THAT(ApplyManifest(master, {"--wait"}),
                ExitsWith(0, "masters ready"));
  }
  // The test control plane does not run the controller that removes this
  // finalizer.
  RunKubectl({"patch", "pvc/data-weed-master-0", "-p",
              R"({"metadata": {"finalizers": null}})"});
  RunKubectl({"delete", "pvc/data-weed-master-0", "--timeout=20s"});
  master["spec"]["size"] = 3;
  ASSERT_WAIT_UNTIL(ApplyManifest(master, {"--wait"}).standard_output,
                    HasSubstr("3/3"));
}

TEST_F(KindsTest, LimitsCoderBuiltInDatabaseToOnePodAndRetainsClaim) {
  Json coder = LoadExampleManifest("coder.yaml");
  coder["spec"]["image"] = "ghcr.io/coder/coder:v2.20.0";
  const CommandResult create_result = ApplyManifest(coder, {"--wait"});
  ASSERT_THAT(create_result, ExitsWith(0, "ready"));
  EXPECT_EQ(create_result.standard_error, "");
  EXPECT_EQ(GetStoredManifest("coder", "codercontrolplane")["status"]["phase"],
            "Ready");
  EXPECT_EQ(GetDeploymentField("coder", "/spec/strategy/type"), "Recreate");
  EXPECT_EQ(GetDeploymentField("coder",
                               "/spec/template/spec/containers/0/env/1/value"),
            "http://coder." + ns + ".svc");
  coder["spec"]["extraEnv"] =
      ParseYamlValue("[{name: CODER_ACCESS_URL, value: ''}]");
  EXPECT_THAT(ApplyManifest(coder), ExitsWith(1, "set spec.accessUrl instead"));
  coder["spec"].erase("extraEnv");
  coder["spec"]["replicas"] = 2;
  EXPECT_THAT(ApplyManifest(coder), ExitsWith(1, "set databaseSecret"));
  ApplyWithKubectl(coder);
  ASSERT_WAIT_UNTIL(
      GetStoredManifest("coder", "codercontrolplane")["status"]["message"]
          .dump(),
      HasSubstr("set databaseSecret"));
  EXPECT_EQ(GetDeploymentField("coder", "/spec/replicas"), 1);

  coder["spec"]["databaseSecret"] = "db";
  ASSERT_THAT(ApplyManifest(coder, {"--wait"}), ExitsWith(0, "ready"));
  EXPECT_EQ(GetDeploymentField("coder", "/spec/strategy/type"),
            "RollingUpdate");
  RunMutantctl({"delete", "codercontrolplane", "coder"});
  ASSERT_WAIT_UNTIL(ListObjectNames(kDeployments), IsEmpty());
  EXPECT_THAT(ListObjectNames(kPersistentVolumeClaims),
              ElementsAre("coder-coder-data"));
}

TEST_F(KindsTest, SetsCoderRelayUrlToPodAddressForReplicas) {
  Json coder = LoadExampleManifest("coder.yaml");
  const auto apply_and_get_env = [&](const std::string& spec) {
    coder["spec"] = ParseYamlValue(spec);
    coder["spec"]["databaseSecret"] = "db";
    const CommandResult result = ApplyManifest(coder, {"--wait"});
    EXPECT_THAT(result, ExitsWith(0, "ready"));
    EXPECT_EQ(result.standard_error, "");
    Json env =
        GetDeploymentField("coder", "/spec/template/spec/containers/0/env");
    // Omit the listen address, the access URL and the database URL.
    env.erase(env.begin(), env.begin() + 3);
    return env;
  };
  EXPECT_THAT(apply_and_get_env("{replicas: 1}"), IsEmpty());
  EXPECT_EQ(apply_and_get_env("{replicas: 2}"), ParseYamlValue(R"(
    - name: KUBE_POD_IP
      valueFrom: {fieldRef: {apiVersion: v1, fieldPath: status.podIP}}
    - {name: CODER_DERP_SERVER_RELAY_URL, value: "http://$(KUBE_POD_IP):3000"})"));
  EXPECT_EQ(apply_and_get_env(
                "{replicas: 2, extraEnv: [{name: KUBE_POD_IP, value: own}]}"),
            ParseYamlValue(R"(
    - {name: KUBE_POD_IP, value: own}
    - {name: CODER_DERP_SERVER_RELAY_URL, value: "http://$(KUBE_POD_IP):3000"})"));
  const std::string own_url =
      "[{name: CODER_DERP_SERVER_RELAY_URL, value: own}]";
  EXPECT_EQ(apply_and_get_env("{replicas: 2, extraEnv: " + own_url + "}"),
            ParseYamlValue(own_url));
}

TEST_F(KindsTest, KeepsCoderVersionWhileImageIsUnset) {
  Json coder = LoadExampleManifest("coder.yaml");
  coder["spec"] = Json::object();
  ASSERT_THAT(ApplyManifest(coder, {"--wait"}), ExitsWith(0, "ready"));
  EXPECT_THAT(GetDeploymentImage("coder").dump(),
              ContainsRegex("ghcr.io/coder/coder:v[0-9]+\\.[0-9]+\\.[0-9]+"));

  // Equivalent to a resource that a release with another default created.
  const std::string image = "ghcr.io/coder/coder:v2.20.0";
  for (const Json& spec : {Json{{"image", image}}, Json::object()}) {
    coder["spec"] = spec;
    ASSERT_THAT(ApplyManifest(coder, {"--wait"}), ExitsWith(0, "ready"));
    EXPECT_EQ(GetDeploymentImage("coder"), image);
  }
  RunKubectl({"delete", "deployment", "coder"});
  ASSERT_WAIT_UNTIL(GetDeploymentImage("coder"), Eq(image));

  coder["spec"]["image"] = "ghcr.io/coder/coder:latest";
  EXPECT_THAT(ApplyManifest(coder, {"--wait"}),
              ExitsWith(0, "any pod restart can upgrade Coder"));
}

TEST_F(KindsTest, ConformsToPublishedSchemasViaApiAndKubectl) {
  daemon.Stop();
  TestRegistry registry;
  registry.PushImage("shop", "one", {"prod"});
  for (const bool use_kubectl : {false, true}) {
    ns = CreateTestNamespace();
    const TestVault vault(control_plane, ns);
    // Run with only the RBAC permissions that the Helm chart grants.
    daemon.Start({"--kinds", kAllKinds, "--namespaces", ns, "--kubeconfig",
                  control_plane.WriteKubeconfig(
                      ns, {{"token", CreateNamespacedToken(kAllKinds)}})});
    Json mutant_deployment = MakeMutationManifest("declared");
    mutant_deployment["kind"] = "MutantDeployment";
    mutant_deployment["spec"].erase("variants");
    mutant_deployment["spec"]["mutations"] = ParseYamlValue("[{label: eu}]");
    Json shop = LoadExampleManifest("shop.yaml");
    shop["metadata"]["labels"]["kcdapp"] = "shop";
    Json unlock_node = LoadExampleManifest("vault/unlock-node.yaml");
    unlock_node["spec"]["address"] = vault.address();
    Json kcd = LoadExampleManifest("kcd.yaml");
    kcd["spec"]["imageRepo"] = registry.host() + "/shop";
    const Json ring = ParseYamlValue(
        "{apiVersion: layshaft.quorate.dev/v1alpha1, kind: ControllerState, "
        "metadata: {name: sessions}, spec: {}}");
    const Json list = {{"apiVersion", "v1"},
                       {"kind", "List"},
                       {"items",
                        {shop, mutant_deployment, ring, unlock_node, kcd,
                         LoadExampleManifest("seaweed.yaml"),
                         LoadExampleManifest("coder.yaml")}}};
    if (use_kubectl) {
      ApplyWithKubectl(list);
    } else {
      ApplyManifest(list);
    }

    for (const Json& item : list["items"]) {
      const std::string name =
          absl::StrCat(absl::AsciiStrToLower(GetStringAt(item, {"kind"})), "/",
                       GetStringAt(item, {"metadata", "name"}));
      RunKubectl({"wait", "--for=condition=Ready", "--timeout=60s", name});
      EXPECT_THAT(RunMutantctl({"wait", name}), ExitsWith(0, "ready"));
      ABSL_EXPECT_OK(CheckPublishedSchema(
          control_plane,
          ParseJsonOrNull(RunKubectl({"get", name, "-o", "json"}))))
          << name;
    }
    EXPECT_THAT(GetDeploymentImage("shop-us").dump(),
                HasSubstr("/shop@sha256:"));
    EXPECT_THAT(daemon.GetLog(), Not(HasSubstr("forbidden")));
    EXPECT_EQ(daemon.Stop(), 0);
  }
}

}  // namespace
}  // namespace mutant
