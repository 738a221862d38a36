// Starts this build on the store and the cluster objects that a release left.

#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/e2e/fixture/fixture.h"
#include "tests/harness/network_namespace.h"
#include "tests/harness/test_registry.h"
#include "tests/upgrade/snapshot.h"

namespace mutant {
namespace {

using ::testing::UnorderedElementsAre;

// The recorded KCD polls a fixed port.
const bool kInNetworkNamespace = EnterNetworkNamespace();

constexpr char kSnapshotDirectory[] = "tests/upgrade/format1/";

Json ReadSnapshotFile(const std::string& name) {
  return ValueOrThrow(
      ParseJson(ValueOrThrow(ReadFile(kSnapshotDirectory + name))));
}

// No controller manager runs, so only mutantd and the test modify objects.
class UpgradeTest : public ClusterTest {
 protected:
  UpgradeTest()
      : ClusterTest(std::make_unique<ControlPlane>(
            ControlPlane::Options{.run_controllers = false, .crds = ""})) {
    ns = kSnapshotNamespace;
    RestoreClusterObjects(control_plane, recorded_objects);
    PushSnapshotImage(registry);
  }

  void CopyRecordedStore() const {
    std::filesystem::copy(absl::StrCat(kSnapshotDirectory, "data"),
                          daemon.data_directory());
    for (const auto& file :
         std::filesystem::directory_iterator(daemon.data_directory()))
      std::filesystem::permissions(file, std::filesystem::perms::owner_write,
                                   std::filesystem::perm_options::add);
  }

  // Does what the Deployment controller does after a change of annotations.
  void AcknowledgeDeployments() const {
    ValueOrThrow(
        control_plane.client().List({kDeployments, ns}, [&](Json deployment) {
          if (std::exchange(deployment["status"]["observedGeneration"],
                            deployment["metadata"]["generation"]) ==
              deployment["metadata"]["generation"])
            return;
          // After a conflict, the next call tries again.
          control_plane.client()
              .Send(kube::MakeUpdateStatusRequest(kDeployments, deployment))
              .IgnoreError();
        }));
  }

  // Waits until each resource is Ready, except shop: the pods of its variant
  // "pending" never start.
  void WaitForAllResources() const {
    for (const auto& resource : recorded_resources.items()) {
      if (resource.key() == "Mutation/shop") continue;
      ASSERT_WAIT_UNTIL(
          (AcknowledgeDeployments(),
           RunMutantctl({"wait", resource.key(), "--timeout=1s"})),
          ExitsWith(0, "is ready"));
    }
    ASSERT_WAIT_UNTIL(
        (AcknowledgeDeployments(), GetVariantStateSummary("shop", "eu")),
        StartsWith("Ready"));
  }

  std::vector<Json> ListRecordedWorkloads() const {
    std::vector<Json> workloads;
    for (const Json& entry : recorded_objects) {
      if (GetValueAt(entry, {"object", "spec"}).contains("template"))
        workloads.push_back(entry["object"]);
    }
    return workloads;
  }

  Json GetLiveWorkload(const Json& recorded) const {
    return GetLiveObject(
        recorded["kind"] == "Deployment" ? kDeployments : kStatefulSets,
        recorded["metadata"]["name"]);
  }

  // Expects the recorded spec and UID of each workload, except for the one that
  // the release rendered wrongly.
  void ExpectOnlyWrongPodTemplateChanged() const {
    const std::vector<Json> workloads = ListRecordedWorkloads();
    ASSERT_THAT(workloads, SizeIs(11));
    for (Json expected : workloads) {
      if (expected["metadata"]["name"] == "migrated-preview") {
        Json& image =
            expected["spec"]["template"]["spec"]["initContainers"][0]["image"];
        EXPECT_EQ(std::exchange(image, "app:2"), "app:1");
      }
      ASSERT_WAIT_UNTIL(GetLiveWorkload(expected)["spec"],
                        Eq(expected["spec"]));
      EXPECT_EQ(GetLiveWorkload(expected)["metadata"]["uid"],
                expected["metadata"]["uid"]);
    }
  }

  // Lists the requests that create or delete a child, or write a Secret or a
  // ConfigMap. ControllerRevisions are excluded.
  std::vector<std::string> ListChildWrites() const {
    std::vector<std::string> requests;
    for (const FaultProxy::RecordedRequest& recorded : proxy.GetRequests(
             "^((POST|DELETE) "
             ".*/(deployments|statefulsets|services)|(POST|PUT|PATCH|DELETE) "
             ".*/(secrets|configmaps))"))
      requests.push_back(recorded.request);
    return requests;
  }

  const Json recorded_objects = ReadSnapshotFile("objects.json");
  const Json recorded_resources = ReadSnapshotFile("resources.json");
  TestRegistry registry{kSnapshotRegistryPort};
};

TEST_F(UpgradeTest, OpensStoreAndRestartsOnlyWronglyRenderedPods) {
  CopyRecordedStore();
  daemon.Start({"--offline"});
  ASSERT_THAT(recorded_resources, SizeIs(9));
  EXPECT_EQ(DumpStoredResources(MakeAdminClient()), recorded_resources);
  // Offline, only the digest in the store can authenticate a resource token.
  EXPECT_THAT(
      RunMutantctl({"get", "mut", "shop"}, "", GetMutationToken("shop")),
      ExitsWith(0, "shop"));
  ASSERT_EQ(daemon.Stop(), 0);

  daemon.Start(MakeSnapshotFlags(proxy.kubeconfig()));
  ASSERT_WAIT_UNTIL(ListObjectNames(kServices), Contains("shop-pending"));
  WaitForAllResources();
  ASSERT_WAIT_UNTIL(registry.CountRequests("^HEAD .*/prod"), Ge(1));
  WaitForWritesToStop();
  EXPECT_THAT(ListChildWrites(),
              UnorderedElementsAre(ContainsRegex("^POST .*/deployments"),
                                   ContainsRegex("^POST .*/services")));
  ExpectOnlyWrongPodTemplateChanged();
  EXPECT_EQ(DumpStoredResources(MakeAdminClient()), recorded_resources);

  // A program written for the release works, with the recorded tokens.
  const Command program = {{GetBuildOutputPath("tests/upgrade/format1_client"),
                            daemon.address(), GetMutationToken("shop"),
                            GetSecretValue("sessions-token", "token")}};
  EXPECT_THAT(RunCommand(program),
              ExitsWith(0, "signing with " +
                               GetSecretValue("sessions-keys", "current-id")));
}

TEST_F(UpgradeTest, RendersRecordedPodTemplatesWithoutStore) {
  daemon.Start(MakeSnapshotFlags(proxy.kubeconfig()));
  WaitForAllResources();
  WaitForWritesToStop();
  EXPECT_THAT(ListChildWrites(), IsEmpty());

  ExpectOnlyWrongPodTemplateChanged();

  // Drift forces a rendering, which equal digests would otherwise skip.
  RunKubectl({"scale", "deployments,statefulsets", "--all", "--replicas=7"});
  ExpectOnlyWrongPodTemplateChanged();
}

TEST_F(UpgradeTest, ReplaysWriteRecordedOnCustomResource) {
  std::vector<std::string> flags = MakeSnapshotFlags(proxy.kubeconfig());
  flags.emplace_back("--ha");
  daemon.Start(flags);
  // Without the record, the outcome would be OUTCOME_UNCHANGED.
  EXPECT_EQ(ValueOrThrow(MakeAdminClient().PutVariant(MakeReplicatedWrite()))
                .outcome(),
            v1::OUTCOME_CREATED);
  EXPECT_THAT(proxy.GetRequests(R"(^PUT .*/mutations/search\?)"), IsEmpty());
}

}  // namespace
}  // namespace mutant
