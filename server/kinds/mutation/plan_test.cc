#include "server/kinds/mutation/plan.h"

#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "manifest/names.h"
#include "manifest/testing/yaml_literal.h"
#include "server/kinds/kind_registry.h"
#include "server/kinds/mutation/kind.h"
#include "server/planner/changes.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"

namespace mutant::planner::mutation {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class PlanTest : public ::testing::Test {
 protected:
  Json& GetBase() { return parent.spec["deployment"]; }
  Json& GetContainers() {
    return GetBase()["spec"]["template"]["spec"]["containers"];
  }
  void SetVariants(const std::string& yaml) {
    parent.spec[kind->traits().variants_field] = ParseYamlValue(yaml);
  }
  Plan MakePlan() {
    return ValueOrThrow(kind->MakePlan(parent, observed, now));
  }
  Json RenderChild(size_t index = 0) {
    return MakePlan().children.at(index).render();
  }
  Json GetVariantStatus(size_t index = 0) {
    return MakePlan().status["variants"][index];
  }

  // Returns the first variant's environment variables as NAME=value.
  std::vector<std::string> RenderEnv(const std::string& base,
                                     const std::string& overrides) {
    GetContainers()[0]["env"] = ParseYamlValue(base);
    parent.spec["variants"][0]["env"] = ParseYamlValue(overrides);
    std::vector<std::string> lines;
    const Json rendered = RenderChild();
    for (const Json& entry :
         rendered["spec"]["template"]["spec"]["containers"][0]["env"]) {
      lines.push_back(GetStringAt(entry, {"name"}) + "=" +
                      GetStringAt(entry, {"value"}) +
                      (entry.contains("valueFrom") ? "<from>" : ""));
    }
    return lines;
  }

  // Adds the planned child at `index` to `observed`, in sync and with `status`.
  void ObserveChild(size_t index, const std::string& status) {
    const Child child = MakePlan().children.at(index);
    Json object = child.render();
    object["metadata"]["generation"] = 1;
    object["metadata"]["annotations"][kAppliedAnnotation] =
        AppliedState{child.digest, 1}.Serialize();
    object["status"] = ParseYamlValue(status);
    observed.children[child.id] =
        std::make_shared<LiveChild>(ProjectChild(child.id.type, object));
  }

  absl::StatusOr<AdmittedManifest> AdmitSpec() {
    return AdmitManifest({{"apiVersion", "neiam.org/v1"},
                          {"kind", kind->name()},
                          {"metadata", {{"name", "shop"}}},
                          {"spec", parent.spec}},
                         "");
  }

  const Kind* kind = &GetMutationKind();
  ParentResource parent = {"prod", "shop", ParseYamlValue(R"(
    deployment:
      metadata: {name: web}
      spec:
        replicas: 3
        selector: {matchLabels: {app: shop}}
        template:
          metadata: {labels: {app: shop}}
          spec: {containers: [{name: web, image: "shop:1"}]}
    variants: [{label: eu, instances: 2, env: {REGION: eu}}, {label: us, instances: 1}])")};
  ObservedState observed;
  absl::Time now = absl::FromUnixSeconds(1'800'000'000);
};

// If the rendered object changes, increment kRenderingVersion and update the
// expected digest.
TEST_F(PlanTest, RendersDeterministicObjectAndDigest) {
  EXPECT_EQ(RenderChild(), ParseYamlValue(R"(
    apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web-eu
      namespace: prod
      labels: &identity {mutation: eu, mutantops.neiam.org/owner: shop}
    spec:
      replicas: 2
      selector: {matchLabels: {<<: *identity, app: shop}}
      template:
        metadata: {labels: {<<: *identity, app: shop}}
        spec: {containers: [{name: web, image: "shop:1", env: [{name: REGION, value: eu}]}]})"));
  EXPECT_EQ(MakePlan().children[0].digest,
            "cbda205ac67ed791.d09c41b2613e5f01*2..-");
}

TEST_F(PlanTest, RendersDisjointSelectors) {
  EXPECT_EQ(RenderChild(0)["spec"]["selector"]["matchLabels"]["mutation"],
            "eu");
  EXPECT_EQ(RenderChild(1)["spec"]["selector"]["matchLabels"]["mutation"],
            "us");
}

TEST_F(PlanTest, ChangesDigestOfEditedVariantOnly) {
  const Plan before = MakePlan();
  parent.spec["variants"][0]["env"]["REGION"] = "x";
  EXPECT_NE(MakePlan().children[0].digest, before.children[0].digest);
  EXPECT_EQ(MakePlan().children[1].digest, before.children[1].digest);
}

TEST_F(PlanTest, OrdersVariablesSoThatReferencesExpand) {
  const std::string base =
      "[{name: HOST, value: x}, {name: URL, value: 'http://$(HOST)'}]";
  EXPECT_THAT(RenderEnv(base, "{HOST: 'y', B: b, A: a}"),
              ElementsAre("HOST=y", "URL=http://$(HOST)", "A=a", "B=b"));
  EXPECT_THAT(RenderEnv(base, "{HOST: '$(Z)', Z: z}"),
              ElementsAre("Z=z", "HOST=$(Z)", "URL=http://$(HOST)"));
  EXPECT_THAT(RenderEnv("[]", "{A: '$(Z)', Z: '1'}"),
              ElementsAre("Z=1", "A=$(Z)"));
  EXPECT_THAT(RenderEnv("[]", "{A: '$$(Z)', Z: '1'}"),
              ElementsAre("A=$$(Z)", "Z=1"));
  EXPECT_THAT(RenderEnv("[]", "{A: '$(B)', B: '$(A)$(B)$('}"),
              ElementsAre("B=$(A)$(B)$(", "A=$(B)"));
}

TEST_F(PlanTest, ReplacesOverriddenEnvEntryAndItsDuplicates) {
  const std::string base =
      "[{name: DB, valueFrom: {secretKeyRef: {name: s, key: k}}}]";
  EXPECT_THAT(RenderEnv(base, "{DB: test}"), ElementsAre("DB=test"));
  EXPECT_THAT(RenderEnv(base, "{}"), ElementsAre("DB=<from>"));
  EXPECT_THAT(RenderEnv("[{name: A, value: a}, {name: A, value: b}]", "{A: c}"),
              ElementsAre("A=c"));
}

TEST_F(PlanTest, SetsVariablesInEveryContainer) {
  GetContainers().push_back(ParseYamlValue("{name: proxy, image: proxy}"));
  EXPECT_EQ(RenderChild()["spec"]["template"]["spec"]["containers"][1]["env"],
            ParseYamlValue("[{name: REGION, value: eu}]"));
}

TEST_F(PlanTest, DerivesValidUniqueOwnerLabelFromLongName) {
  const auto render_owner_label = [&](const std::string& name) {
    parent.name = name;
    return GetStringAt(RenderChild(), {"metadata", "labels", kOwnerLabel});
  };
  ABSL_EXPECT_OK(
      CheckLabelValue("", render_owner_label(std::string(100, 'a'))));
  EXPECT_NE(render_owner_label(std::string(100, 'a')),
            render_owner_label(std::string(99, 'a') + "b"));
}

TEST_F(PlanTest, RemovesClusterSpecificFieldsFromBase) {
  const Json expected = RenderChild();
  GetBase()["status"] = ParseYamlValue("{replicas: 1}");
  GetBase()["metadata"] = ParseYamlValue(R"(
    name: web
    namespace: prod
    uid: u
    resourceVersion: "7"
    managedFields: [{manager: kubectl}]
    labels: {app.kubernetes.io/instance: a, app.kubernetes.io/managed-by: Helm, kustomize.toolkit.fluxcd.io/name: k}
    annotations:
      deployment.kubernetes.io/revision: "3"
      argocd.argoproj.io/tracking-id: t
      meta.helm.sh/release-name: r
      kubectl.kubernetes.io/last-applied-configuration: "{}")");
  EXPECT_EQ(RenderChild(), expected);
  EXPECT_EQ(ValueOrThrow(AdmitSpec()).body["spec"]["deployment"]["metadata"],
            ParseYamlValue("{name: web}"));
}

TEST_F(PlanTest, ReportsReadinessLikeKubectlRolloutStatus) {
  for (const auto& [status, message] :
       std::vector<std::pair<std::string, std::string>>{
           {"{replicas: 2, updatedReplicas: 2, availableReplicas: 2}",
            "waiting for the Deployment controller"},
           {"{observedGeneration: 1, replicas: 3, updatedReplicas: 1, "
            "availableReplicas: 2}",
            "1 of 2 pods are up to date"},
           {"{observedGeneration: 1, replicas: 3, updatedReplicas: 2, "
            "availableReplicas: 2}",
            "1 old pod is still running"},
           {"{observedGeneration: 1, replicas: 2, updatedReplicas: 2, "
            "availableReplicas: 1}",
            "1 of 2 pods are available"},
           {"{observedGeneration: 1, replicas: 2, updatedReplicas: 2, "
            "availableReplicas: 2}",
            ""}}) {
    ObserveChild(0, status);
    EXPECT_EQ(GetVariantStatus()["state"],
              message.empty() ? "Ready" : "Progressing");
    EXPECT_EQ(GetStringAt(GetVariantStatus(), {"message"}), message);
  }
  EXPECT_EQ(MakePlan().status["summary"], "1/2 variants ready");
}

TEST_F(PlanTest, SelectsOnlyPodsOfUnreadyVariants) {
  ObserveChild(0, "{observedGeneration: 1}");
  ObserveChild(1,
               "{observedGeneration: 1, replicas: 1, updatedReplicas: 1, "
               "availableReplicas: 1}");
  EXPECT_THAT(MakePlan().pod_selectors, ElementsAre("mutation in (eu)"));
}

TEST_F(PlanTest, RetainsOldDeploymentUntilRenamedSuccessorIsReady) {
  SetVariants("[{label: eu, instances: 0}]");
  ObserveChild(0, "{observedGeneration: 1}");
  GetBase()["metadata"]["name"] = "next";
  EXPECT_EQ(MakePlan().children[1].id.name, "web-eu");
  ObserveChild(0, "{observedGeneration: 1}");
  EXPECT_EQ(MakePlan().children[1].id.name, "shop-secret");
}

TEST_F(PlanTest, PreviewsDeletionOfOldDeploymentAfterRename) {
  SetVariants("[{label: eu, instances: 0}]");
  ObserveChild(0, "{observedGeneration: 1}");
  GetBase()["metadata"]["name"] = "next";
  observed.preview = true;
  const Plan plan = MakePlan();
  const Changes changes = ComputeChanges(plan, observed);
  EXPECT_EQ(changes.writes.at(0).child->id.name, "next-eu");
  ASSERT_EQ(changes.deletions.size(), 1);
  EXPECT_EQ(changes.deletions[0].id.name, "web-eu");
}

TEST_F(PlanTest, ReportsDuplicateLabelAsConflict) {
  SetVariants("[{label: eu, instances: 1}, {label: eu, instances: 2}]");
  ABSL_EXPECT_OK(AdmitSpec());
  EXPECT_EQ(RenderChild()["spec"]["replicas"], 1);
  EXPECT_EQ(GetVariantStatus(1)["state"], "Conflict");
  EXPECT_EQ(MakePlan().health_status.health, Health::kConflict);
}

TEST_F(PlanTest, AdmitsMutantDeploymentEntryWithoutInstancesOrLabel) {
  kind = &GetMutantDeploymentKind();
  parent.spec.erase("variants");
  SetVariants("[{label: eu}, {instances: 1}]");
  ABSL_EXPECT_OK(AdmitSpec());
  EXPECT_EQ(RenderChild()["spec"]["replicas"], 3);
  EXPECT_EQ(GetVariantStatus(1)["state"], "Invalid");
  EXPECT_THAT(GetStringAt(GetVariantStatus(1), {"message"}),
              HasSubstr("spec.mutations[1].label: is required"));
}

TEST_F(PlanTest, RejectsInvalidVariantWithFieldPath) {
  for (const auto& [variant, expected_error] :
       std::vector<std::pair<std::string, std::string>>{
           {"{label: a, instances: 1, env: {PORT: 8080}}",
            "spec.variants[0].env.PORT: must be a string, got the "
            "number 8080; put it in quotes"},
           {"{label: no, instances: 1}",
            "spec.variants[0].label: must be a string, got the "
            "boolean false; put it in quotes"},
           {"{label: a, instance: 1}",
            "spec.variants[0].instance: unknown field"},
           {"{label: a}", "spec.variants[0].instances: is required"},
           {"{label: a, instances: -1}", "instances: must be from 0"},
           {"{label: a, instances: '1'}", "instances: must be an integer"},
           {"{label: A_b, instances: 1}", R"(label: "A_b" is not valid)"},
           {"{label: a, instances: 1, env: {A=B: c}}",
            "spec.variants[0].env.A=B: "},
           {"{label: a, instances: 1, env: {A: }}", "env.A: has no value"},
           {"{label: a, instances: 1, env: [{name: A, value: b}]}",
            "env: must be a map"}}) {
    SetVariants("[" + variant + "]");
    EXPECT_THAT(AdmitSpec(), FailsWith(kInvalidArgument, expected_error));
  }
  SetVariants("[{label: a, instances: 0, env: {1st.key: v}}]");
  ABSL_EXPECT_OK(AdmitSpec());
  parent.spec["variants"] = Json::array_t(1001, parent.spec["variants"][0]);
  EXPECT_THAT(AdmitSpec(),
              FailsWith(kInvalidArgument, "at most 1000 variants"));
}

// Planning and rendering must not throw or crash on any custom resource.
TEST_F(PlanTest, ToleratesAnyJsonTypeAtAnySpecPath) {
  const Json original = parent.spec;
  const Json leaves = original.flatten();
  int plan_count = 0;
  for (const auto& leaf : leaves.items()) {
    for (Json::json_pointer pointer(leaf.key()); !pointer.empty();
         pointer = pointer.parent_pointer()) {
      for (const Json& replacement :
           ParseYamlValue("[null, 1, x, [], {}, [1], {a: 1}, [null]]")) {
        parent.spec = original;
        parent.spec[pointer] = replacement;
        const absl::StatusOr<Plan> plan = kind->MakePlan(parent, observed, now);
        if (!plan.ok()) continue;
        ++plan_count;
        for (const Child& child : plan->children)
          EXPECT_TRUE(child.management_policy == Child::kRetain ||
                      child.render().is_object());
      }
    }
  }
  EXPECT_GT(plan_count, 20);
}

}  // namespace
}  // namespace mutant::planner::mutation
