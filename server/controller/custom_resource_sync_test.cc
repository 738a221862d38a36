#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status_matchers.h"
#include "absl/time/time.h"
#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/testing/yaml_literal.h"
#include "server/service/resources/apply.h"
#include "server/testing/controller_fixture.h"
#include "server/testing/manifests.h"

namespace mutant {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;

class CustomResourceSyncTest : public ControllerTest {
 protected:
  const ApiType& GetType() const { return service::GetKind(shop_key).type(); }
  Json GetCustomResource() { return GetLiveObject(GetType(), "shop"); }
  Json GetStoredSpec() const {
    return ParseJsonOrNull(
        GetStoredResource(shop_key).value().latest.body)["spec"];
  }
  std::string GetSyncErrorReason() const {
    return GetStoredResource(shop_key).value().sync_report.sync_error_reason;
  }

  void CreateAndSync() {
    ApplyManifest(MakeMutationManifest("shop", "[{label: eu, instances: 1}]"));
    Reconcile(shop_key);
    api_server.TakeWrites();
  }
};

TEST_F(CustomResourceSyncTest, CreatesCustomResourceForStoredResource) {
  CreateAndSync();
  EXPECT_EQ(GetCustomResource()["spec"], GetStoredSpec());
  const storage::SyncCursor cursor =
      GetStoredResource(shop_key).value().sync_cursor;
  EXPECT_EQ(GetCustomResource()["metadata"]["uid"], cursor.cr_uid);
  EXPECT_EQ(cursor.synced_revision, 1);
}

TEST_F(CustomResourceSyncTest, ImportsEditOfCustomResource) {
  CreateAndSync();
  Json cr = GetCustomResource();
  cr["spec"]["variants"][0]["instances"] = 4;
  api_server.PutObject(GetType(), cr);
  Reconcile(shop_key);
  EXPECT_EQ(GetStoredSpec()["variants"][0]["instances"], 4);
  EXPECT_THAT(api_server.TakeWrites(), Not(Contains("PUT mutations/shop")));
}

TEST_F(CustomResourceSyncTest, MergesConcurrentEditsDespiteStaleCache) {
  CreateAndSync();
  api_server.SetWatchesPaused(true);
  Json cr = GetCustomResource();
  cr["spec"]["variants"][0]["instances"] = 4;
  api_server.PutObject(GetType(), cr);
  ApplyManifest(MakeMutationManifest(
      "shop", "[{label: eu, instances: 1}, {label: us, instances: 2}]"));
  Reconcile(shop_key);
  const Json expected = ParseYamlValue(
      "[{label: eu, instances: 4, env: {}}, {label: us, instances: 2, env: "
      "{}}]");
  EXPECT_EQ(GetStoredSpec()["variants"], expected);
  EXPECT_EQ(GetCustomResource()["spec"]["variants"], expected);
}

TEST_F(CustomResourceSyncTest, AddsNoRevisionAfterLostPushResponse) {
  CreateAndSync();
  api_server.Intercept(
      R"(^PUT .*/mutations/shop\?)",
      [](const http::Request&, absl::FunctionRef<http::Response()> forward) {
        forward();
        return absl::UnavailableError("connection reset");
      });
  ApplyManifest(MakeMutationManifest("shop", "[{label: eu, instances: 2}]"));
  Reconcile(shop_key);
  EXPECT_EQ(GetSyncErrorReason(), "Unreachable");

  RestartController();
  api_server.TakeWrites();
  Reconcile(shop_key);
  EXPECT_EQ(GetSyncErrorReason(), "");
  EXPECT_EQ(GetStoredResource(shop_key).value().latest.number, 2);
  EXPECT_THAT(api_server.TakeWrites(), Not(Contains("PUT mutations/shop")));
}

TEST_F(CustomResourceSyncTest, RetriesRejectedPushOnlyAfterBackoff) {
  api_server.Intercept("^POST .*/mutations", [](const http::Request&, auto) {
    return kube::MakeErrorResponse(422, "Invalid");
  });
  ApplyManifest(MakeMutationManifest("shop"));
  const absl::Time retry_time = Reconcile(shop_key);
  EXPECT_EQ(GetSyncErrorReason(), "Refused");
  EXPECT_THAT(api_server.TakeWrites(), ElementsAre("POST mutations/shop"));

  api_server.Intercept("^POST .*/mutations", nullptr);
  Reconcile(shop_key);
  EXPECT_THAT(api_server.TakeWrites(), IsEmpty());

  clock.Advance(retry_time - clock.TimeNow() + absl::Milliseconds(1));
  Reconcile(shop_key);
  EXPECT_EQ(GetSyncErrorReason(), "");
  EXPECT_EQ(GetCustomResource()["spec"], GetStoredSpec());
}

TEST_F(CustomResourceSyncTest, DeletesCustomResourceOfDeletedResource) {
  CreateAndSync();
  ABSL_ASSERT_OK(service::DeleteResource(context, {.author = {"test"}},
                                         shop_key, "", /*orphan=*/false));
  Reconcile(shop_key);
  EXPECT_THAT(api_server.TakeWrites(), ElementsAre("DELETE mutations/shop"));
  EXPECT_EQ(GetCustomResource(), nullptr);
}

TEST_F(CustomResourceSyncTest, DeletesResourceOfDeletedCustomResource) {
  CreateAndSync();
  api_server.DeleteObject(GetType(), kNamespace, "shop");
  Reconcile(shop_key);
  EXPECT_FALSE(GetStoredResource(shop_key).has_value());
  EXPECT_THAT(api_server.TakeWrites(), IsEmpty());
}

TEST_F(CustomResourceSyncTest, KeepsResourceWhenCrdWasRecreated) {
  CreateAndSync();
  const Json crd = api_server.GetObject(kCrds, "", "mutations.neiam.org");
  api_server.DeleteObject(GetType(), kNamespace, "shop");
  api_server.DeleteObject(kCrds, "", "mutations.neiam.org");
  api_server.PutObject(kCrds, crd);
  clock.Advance(absl::Seconds(1));
  Reconcile(shop_key);
  EXPECT_EQ(GetSyncErrorReason(), "OtherCluster");
  EXPECT_THAT(api_server.TakeWrites(), IsEmpty());
}

}  // namespace
}  // namespace mutant
