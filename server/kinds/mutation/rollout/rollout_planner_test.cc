// Tests staged rollouts by applying one plan at a time to an in-memory cluster.

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "manifest/yaml/reader.h"
#include "server/kinds/mutation/kind.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"

namespace mutant::planner::mutation {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class RolloutPlannerTest : public ::testing::Test {
 protected:
  static constexpr char kReady[] = "NewReplicaSetAvailable";
  static constexpr char kProgressing[] = "ReplicaSetUpdated";
  static constexpr char kDeadlineExceeded[] = "ProgressDeadlineExceeded";

  void SetUp() override {
    observed.query_objects = [](const ObjectQuery&) {
      return std::vector<ObjectPointer>();
    };
    ReconcileUntilReady();
  }

  Json& GetBase() { return parent.spec["deployment"]; }
  void SetImage(const std::string& image) {
    GetBase()["spec"]["template"]["spec"]["containers"][0]["image"] = image;
  }
  Plan MakePlan() {
    return ValueOrThrow(
        GetMutationKind().MakePlan(parent, observed, absl::UnixEpoch()));
  }

  // Applies one plan to `cluster`. Returns the names of the Deployments
  // written.
  std::vector<std::string> ApplyPlan() {
    std::vector<std::string> written_names;
    std::map<ChildId, Json> next_cluster;
    for (const Child& child : MakePlan().children) {
      const ChildSyncState sync_state = ComputeSyncState(child, observed);
      if (cluster.contains(child.id))
        next_cluster[child.id] = cluster[child.id];
      if (child.management_policy == Child::kRetain ||
          sync_state.state == ChildSyncState::kInSync || sync_state.paused)
        continue;
      Json& object = next_cluster[child.id] = child.render();
      object["metadata"]["generation"] = 1;
      object["metadata"]["annotations"][kAppliedAnnotation] =
          AppliedState{child.digest, 1}.Serialize();
      if (child.id.type == kDeployments) written_names.push_back(child.id.name);
    }
    cluster = std::move(next_cluster);
    for (const std::string& name : written_names)
      SetDeploymentStatus(name, kProgressing, /*available_replicas=*/0);
    RefreshObservedState();
    return written_names;
  }

  void SetDeploymentStatus(const std::string& name, const char* reason,
                           int available_replicas) {
    Json& deployment = cluster.at({kDeployments, name});
    const Json& replicas = deployment["spec"]["replicas"];
    deployment["status"] = {
        {"observedGeneration", 1},
        {"replicas", replicas},
        {"updatedReplicas", replicas},
        {"availableReplicas", available_replicas},
        {"conditions",
         Json::array({{{"type", "Progressing"}, {"reason", reason}}})}};
    RefreshObservedState();
  }

  void PauseDeployment(const std::string& name) {
    cluster.at({kDeployments,
                name})["metadata"]["annotations"][kPausedAnnotation] = "true";
    RefreshObservedState();
  }

  void ReconcileUntilReady() {
    for (int round = 0; round < 8; ++round) {
      for (const std::string& name : ApplyPlan())
        SetDeploymentStatus(name, kReady, 9);
    }
    ASSERT_EQ(MakePlan().health_status.health, Health::kReady)
        << MakePlan().health_status.message;
  }

  ParentResource parent = {"prod", "shop",
                           ValueOrThrow(ParseDocuments(R"(
    rollout: {bakeTime: 0s}
    restartOnConfigChange: true
    variants: [{label: a, instances: 1}, {label: b, instances: 1}, {label: c, instances: 1}]
    deployment:
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: shop}}
        template:
          metadata: {labels: {app: shop}}
          spec: {containers: [{name: web, image: good, envFrom: [{configMapRef: {name: settings}}]}]}
  )",
                                                       "test"))[0]
                               .value};
  std::map<ChildId, Json> cluster;
  ObservedState observed;

 private:
  void RefreshObservedState() {
    observed.children.clear();
    for (const auto& [id, object] : cluster)
      observed.children[id] =
          std::make_shared<LiveChild>(ProjectChild(id.type, object));
  }
};

TEST_F(RolloutPlannerTest,
       LimitsConcurrencyForVariantsUnavailableAfterRollout) {
  SetImage("better");
  ReconcileUntilReady();
  for (const char* name : {"web-a", "web-b", "web-c"})
    SetDeploymentStatus(name, kReady, /*available_replicas=*/0);
  SetImage("bad");
  EXPECT_THAT(ApplyPlan(), ElementsAre("web-a"));
}

TEST_F(RolloutPlannerTest, KeepsHealthGateWhenVariantIsScaledOrPaused) {
  SetImage("bad");
  EXPECT_THAT(ApplyPlan(), ElementsAre("web-a"));
  parent.spec["variants"][0]["instances"] = 2;
  EXPECT_THAT(ApplyPlan(), ElementsAre("web-a"));
  PauseDeployment("web-a");
  EXPECT_THAT(ApplyPlan(), ElementsAre());
  SetDeploymentStatus("web-a", kDeadlineExceeded, 0);
  EXPECT_THAT(ApplyPlan(), ElementsAre());
  EXPECT_EQ(MakePlan().health_status.health, Health::kRolloutHalted);
}

TEST_F(RolloutPlannerTest, DoesNotMarkBaseStableIfNoVariantRanIt) {
  for (const char* name : {"web-a", "web-b", "web-c"}) PauseDeployment(name);
  SetImage("bad");
  ApplyPlan();
  EXPECT_EQ(MakePlan().status["rollout"]["state"], "Progressing");
}

TEST_F(RolloutPlannerTest, UpdatesPreviouslyFailedVariantFirst) {
  SetImage("bad");
  ApplyPlan();
  SetDeploymentStatus("web-a", kDeadlineExceeded, 0);
  ApplyPlan();
  SetImage("worse");
  EXPECT_THAT(ApplyPlan(), ElementsAre("web-a"));
  SetDeploymentStatus("web-a", kDeadlineExceeded, 0);
  EXPECT_THAT(ApplyPlan(), ElementsAre());
  EXPECT_THAT(MakePlan().health_status.message,
              HasSubstr("failed at variant \"a\""));
}

TEST_F(RolloutPlannerTest, ReportsBlockedVariantEditWithoutStableBase) {
  parent.spec.erase("rollout");
  ReconcileUntilReady();
  parent.spec["rollout"] = Json::object();
  SetImage("bad");
  ApplyPlan();
  SetDeploymentStatus("web-a", kDeadlineExceeded, 0);
  ApplyPlan();
  parent.spec["variants"][1]["env"]["A"] = "b";
  parent.spec["variants"].push_back({{"label", "new"}, {"instances", 1}});
  EXPECT_THAT(ApplyPlan(), ElementsAre());
  for (const int index : {1, 3})
    EXPECT_THAT(MakePlan().status["variants"][index].dump(),
                HasSubstr("no stable base"));
}

TEST_F(RolloutPlannerTest, StagesRenamedIsolatedBase) {
  parent.spec["isolate"] = true;
  GetBase()["metadata"]["name"] = "alone";
  EXPECT_THAT(ApplyPlan(), ElementsAre("alone-a"));
  EXPECT_EQ(MakePlan().health_status.health, Health::kRollingOut);
  SetDeploymentStatus("alone-a", kReady, 1);
  ReconcileUntilReady();
  EXPECT_FALSE(cluster.contains({kDeployments, "web-c"}));
}

}  // namespace
}  // namespace mutant::planner::mutation
