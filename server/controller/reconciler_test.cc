#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/testing/yaml_literal.h"
#include "server/planner/metadata_keys.h"
#include "server/testing/controller_fixture.h"
#include "server/testing/manifests.h"

namespace mutant {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class ReconcilerTest : public ControllerTest {
 protected:
  void ApplyAndReconcile(const std::string& variants) {
    ApplyManifest(MakeMutationManifest("shop", variants));
    Reconcile(shop_key);
  }

  // Reaches the state in which the variants eu and us are Ready and no write is
  // pending.
  void CreateReadyVariants() {
    ApplyAndReconcile("[{label: eu, instances: 1}, {label: us, instances: 1}]");
    CompleteRollout("shop-eu");
    CompleteRollout("shop-us");
    ReconcileUntil(shop_key, [&] {
      return GetLiveObject(service::GetKind(shop_key).type(),
                           "shop")["status"]["summary"] == "2/2 variants ready";
    });
    api_server.TakeWrites();
  }

  void ScaleDeployment(const std::string& name, int replicas) {
    Json deployment = GetLiveObject(kDeployments, name);
    deployment["spec"]["replicas"] = replicas;
    api_server.PutObject(kDeployments, deployment);
  }

  Json GetReplicas(const std::string& name) {
    return GetLiveObject(kDeployments, name)["spec"]["replicas"];
  }
  std::string GetReadyReason() const {
    return GetStoredStatus(shop_key).GetReadyCondition().reason;
  }
};

TEST_F(ReconcilerTest, CreatesEachChildWithOneWrite) {
  ApplyAndReconcile("[{label: eu, instances: 1}]");
  EXPECT_THAT(api_server.TakeWrites(),
              ElementsAre("POST mutations/shop", "POST deployments/shop-eu",
                          "POST secrets/shop-secret"));
  EXPECT_EQ(GetReadyReason(), "RollingOut");
  CompleteRollout("shop-eu");
  Reconcile(shop_key);
  EXPECT_EQ(GetReadyReason(), "Ready");
}

TEST_F(ReconcilerTest, WritesNothingAfterRestartWhenInSync) {
  CreateReadyVariants();
  RestartController();
  const absl::Time requeue_time = Reconcile(shop_key);
  EXPECT_THAT(api_server.TakeWrites(), IsEmpty());
  EXPECT_GE(requeue_time - clock.TimeNow(), absl::Minutes(5));
}

TEST_F(ReconcilerTest, UpdatesOnlyEditedVariant) {
  CreateReadyVariants();
  ApplyAndReconcile("[{label: eu, instances: 3}, {label: us, instances: 1}]");
  EXPECT_THAT(api_server.TakeWrites(),
              ElementsAre("PUT mutations/shop", "PUT deployments/shop-eu"));
  EXPECT_EQ(GetReplicas("shop-eu"), 3);
}

TEST_F(ReconcilerTest, PrunesRemovedVariant) {
  CreateReadyVariants();
  ApplyAndReconcile("[{label: us, instances: 1}]");
  EXPECT_THAT(api_server.TakeWrites(),
              ElementsAre("PUT mutations/shop", "DELETE deployments/shop-eu"));
}

TEST_F(ReconcilerTest, CorrectsDriftAndBacksOffAfterSixCorrections) {
  CreateReadyVariants();
  for (int correction_count = 0; correction_count < 6; ++correction_count) {
    ScaleDeployment("shop-eu", 9);
    Reconcile(shop_key);
    ASSERT_EQ(GetReplicas("shop-eu"), 1);
  }
  ScaleDeployment("shop-eu", 9);
  Reconcile(shop_key);
  EXPECT_EQ(GetReplicas("shop-eu"), 9);
  EXPECT_EQ(GetReadyReason(), "Fighting");
  EXPECT_THAT(ListEventReasons(),
              AllOf(Contains("Repaired"), Contains("Fighting")));

  clock.Advance(absl::Seconds(2));
  Reconcile(shop_key);
  EXPECT_EQ(GetReplicas("shop-eu"), 1);
}

TEST_F(ReconcilerTest, NeitherCorrectsNorPrunesPausedDeployment) {
  CreateReadyVariants();
  Json deployment = GetLiveObject(kDeployments, "shop-eu");
  deployment["metadata"]["annotations"][planner::kPausedAnnotation] = "true";
  deployment["spec"]["replicas"] = 9;
  api_server.PutObject(kDeployments, deployment);
  Reconcile(shop_key);
  ApplyAndReconcile("[{label: us, instances: 1}]");
  EXPECT_EQ(GetReplicas("shop-eu"), 9);
  EXPECT_EQ(GetReadyReason(), "Paused");
}

TEST_F(ReconcilerTest, ReportsConflictWithoutModifyingUnownedDeployment) {
  api_server.PutObject(
      kDeployments,
      {{"metadata", {{"namespace", kNamespace}, {"name", "shop-eu"}}}});
  const Json unowned = GetLiveObject(kDeployments, "shop-eu");
  ApplyAndReconcile("[{label: eu, instances: 1}]");
  EXPECT_EQ(GetLiveObject(kDeployments, "shop-eu"), unowned);
  EXPECT_EQ(GetReadyReason(), "Conflict");
  EXPECT_THAT(GetStoredStatus(shop_key).message, HasSubstr("has no owner"));
}

TEST_F(ReconcilerTest, RetriesRejectedChildOnlyAfterBackoff) {
  api_server.Intercept("^POST .*/deployments", [](const http::Request&, auto) {
    return kube::MakeErrorResponse(422, "Invalid");
  });
  ApplyAndReconcile("[{label: eu, instances: 1}]");
  EXPECT_EQ(GetReadyReason(), "Invalid");

  api_server.Intercept("^POST .*/deployments", nullptr);
  api_server.TakeWrites();
  clock.Advance(absl::Seconds(5));
  Reconcile(shop_key);
  EXPECT_THAT(api_server.TakeWrites(), Not(Contains(HasSubstr("deployments"))));

  clock.Advance(absl::Seconds(10));
  Reconcile(shop_key);
  EXPECT_EQ(GetReplicas("shop-eu"), 1);
}

TEST_F(ReconcilerTest, RetriesRejectedChildOnUnchangedApply) {
  api_server.Intercept("^POST .*/deployments", [](const http::Request&, auto) {
    return kube::MakeErrorResponse(422, "Invalid");
  });
  ApplyAndReconcile("[{label: eu, instances: 1}]");
  ASSERT_EQ(GetReadyReason(), "Invalid");
  api_server.Intercept("^POST .*/deployments", nullptr);
  ApplyAndReconcile("[{label: eu, instances: 1}]");
  EXPECT_EQ(GetReplicas("shop-eu"), 1);
}

TEST_F(ReconcilerTest, DeletesVariantAtItsExpiryTime) {
  const absl::Time expiry_time = clock.TimeNow() + absl::Hours(48);
  ApplyAndReconcile(absl::StrCat("[{label: pr, instances: 1, expiresAt: '",
                                 FormatTimestamp(expiry_time), "'}]"));
  CompleteRollout("shop-pr");
  clock.Advance(absl::Hours(48) - absl::Seconds(1));
  EXPECT_LE(Reconcile(shop_key), expiry_time);
  EXPECT_NE(GetLiveObject(kDeployments, "shop-pr"), nullptr);

  clock.Advance(absl::Seconds(1));
  Reconcile(shop_key);
  EXPECT_EQ(GetLiveObject(kDeployments, "shop-pr"), nullptr);
  EXPECT_EQ(GetStoredResource(shop_key).value().latest.action,
            "remove expired variants");
}

}  // namespace
}  // namespace mutant
