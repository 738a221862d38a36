#include <atomic>
#include <stop_token>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/testing/yaml_literal.h"
#include "server/testing/controller_fixture.h"

namespace mutant {
namespace {

using ::testing::HasSubstr;

// Runs a KCD that updates the Deployment "web" from an in-memory registry.
class KcdTest : public ControllerTest {
 protected:
  KcdTest() {
    task_handler = [this](const http::Request& request,
                          const std::stop_token&) {
      return ServeRegistry(request);
    };
    api_server.PutObject(kDeployments, ParseYamlValue(R"(
      kind: Deployment
      metadata: {name: web, namespace: test, labels: {kcdapp: shop}}
      spec:
        replicas: 1
        template:
          metadata: {labels: {app: web}}
          spec: {containers: [{name: web, image: "shop:0"}]})"));
    CompleteRollout("web");
    ApplyManifest(ParseYamlValue(R"(
      apiVersion: custom.k8s.io/v1
      kind: KCD
      metadata: {name: shop}
      spec:
        imageRepo: registry.invalid/shop
        tag: prod
        versionSyntax: v.*
        pollIntervalSeconds: 60
        livenessSeconds: 300
        timeoutSeconds: 900
        rollback: {enabled: true}
        selector: {kcdapp: shop}
        container: {name: web})"));
  }

  // Stops the controller's task threads, which call ServeRegistry.
  ~KcdTest() override { StopController(); }

  static std::string GetDigest(int version) {
    return "sha256:" + ComputeSha256(absl::StrCat(version));
  }
  static std::string FormatImage(int version) {
    return absl::StrCat("registry.invalid/shop:v", version, "@",
                        GetDigest(version));
  }

  Json GetLiveImage() {
    return GetLiveObject(
        kDeployments,
        "web")["spec"]["template"]["spec"]["containers"][0]["image"];
  }
  Json GetStatus() {
    return GetLiveObject(service::GetKind(kcd_key).type(), "shop")["status"];
  }
  std::string GetReadyReason() const {
    return GetStoredStatus(kcd_key).GetReadyCondition().reason;
  }

  // Moves the tag to `version` and reconciles until the rollout awaits the
  // pods.
  void StartRollout(int version) {
    tagged_version = version;
    clock.Advance(absl::Seconds(60));
    ReconcileUntil(kcd_key,
                   [&] { return GetStatus()["rollout"]["step"] == "Await"; });
  }

  void RollOut(int version) {
    StartRollout(version);
    CompleteRollout("web");
    ReconcileUntil(kcd_key,
                   [&] { return GetStatus()["currStatus"] == "Success"; });
  }

  const service::Key kcd_key = {"KCD", kNamespace, "shop"};
  std::atomic<int> tagged_version = 1;
  std::atomic<int> registry_http_status = 200;
  std::atomic<int> poll_count = 0;

 private:
  http::Response ServeRegistry(const http::Request& request) {
    if (request.url.ends_with("/prod")) ++poll_count;
    return {
        .status = registry_http_status,
        .headers = {{"docker-content-digest", GetDigest(tagged_version)}},
        .body = PrintJson(
            {{"tags", {"prod", absl::StrCat("v", tagged_version.load())}}})};
  }
};

TEST_F(KcdTest, ReportsSuccessOnlyAfterWorkloadRollout) {
  StartRollout(1);
  EXPECT_EQ(GetLiveImage(), FormatImage(1));
  EXPECT_EQ(GetReadyReason(), "RollingOut");
  CompleteRollout("web");
  ReconcileUntil(kcd_key, [&] { return GetReadyReason() == "Ready"; });
  EXPECT_EQ(GetStatus()["successVersion"], "v1");
}

TEST_F(KcdTest, PollsOncePerInterval) {
  RollOut(1);
  EXPECT_EQ(poll_count, 1);
  RollOut(2);
  EXPECT_EQ(poll_count, 2);
  EXPECT_EQ(GetLiveImage(), FormatImage(2));
}

TEST_F(KcdTest, ResumesRolloutAfterRestart) {
  StartRollout(1);
  RestartController();
  CompleteRollout("web");
  ReconcileUntil(kcd_key,
                 [&] { return GetStatus()["currStatus"] == "Success"; });
  EXPECT_EQ(GetStatus()["history"][0]["steps"],
            ParseYamlValue("[Verify, Update, Await, Record]"));
}

TEST_F(KcdTest, RestoresStableImageAfterTimeout) {
  RollOut(1);
  StartRollout(2);
  clock.Advance(absl::Seconds(800));
  Reconcile(kcd_key);
  EXPECT_EQ(GetLiveImage(), FormatImage(2));

  clock.Advance(absl::Seconds(100));
  ReconcileUntil(kcd_key,
                 [&] { return GetStatus()["currStatus"] == "Failed"; });
  EXPECT_EQ(GetLiveImage(), FormatImage(1));
  EXPECT_THAT(GetStoredStatus(kcd_key).message,
              HasSubstr("timed out after 15m"));
}

TEST_F(KcdTest, ReportsRegistryOutageAsFailedOnlyAfterLivenessTimeout) {
  RollOut(1);
  registry_http_status = 503;
  clock.Advance(absl::Seconds(60));
  ReconcileUntil(kcd_key, [&] { return GetReadyReason() != "Ready"; });
  EXPECT_EQ(GetReadyReason(), "Retrying");

  clock.Advance(absl::Seconds(240));
  Reconcile(kcd_key);
  EXPECT_EQ(GetReadyReason(), "Failed");
  EXPECT_EQ(GetLiveImage(), FormatImage(1));
}

}  // namespace
}  // namespace mutant
