// Tests the pod spec that a variant's overrides produce.

#include <string>

#include "absl/strings/str_replace.h"
#include "base/testing/commands.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/json/json.h"
#include "manifest/testing/yaml_literal.h"
#include "server/kinds/mutation/kind.h"
#include "server/planner/projection/pod_template.h"

namespace mutant::planner::mutation {
namespace {

class RenderTest : public ::testing::Test {
 protected:
  // Returns the pod spec of the variant "eu".
  Json RenderPodSpec(const std::string& base_pod_spec,
                     const std::string& variant_fields) {
    GetPodTemplate()["spec"] = ParseYamlValue(base_pod_spec);
    parent.spec["variants"][0].update(ParseYamlValue(variant_fields));
    return ValueOrThrow(
               GetMutationKind().MakePlan(parent, {}, absl::UnixEpoch()))
        .children.at(0)
        .render()["spec"]["template"]["spec"];
  }

  Json& GetPodTemplate() {
    return parent.spec["deployment"]["spec"]["template"];
  }

  ParentResource parent = {"prod", "shop", ParseYamlValue(R"(
    variants: [{label: eu, instances: 1}]
    deployment:
      metadata: {name: web}
      spec:
        selector: {matchLabels: {app: shop}}
        template: {metadata: {labels: {app: shop}}})")};
};

TEST_F(RenderTest, ReplacesImageInEveryContainerThatRanIt) {
  const std::string base = R"(
    containers: [{name: web, image: old}, {name: worker, image: old}, {name: proxy, image: proxy}]
    initContainers: [{name: migrate, image: old}])";
  const Json expected =
      ParseYamlValue(absl::StrReplaceAll(base, {{"old", "new"}}));
  EXPECT_EQ(RenderPodSpec(base, "{image: new}"), expected);
  parent.spec["variants"][0].erase("image");
  EXPECT_EQ(RenderPodSpec(base,
                          "{patch: {spec: {template: {spec: {containers: "
                          "[{name: web, image: new}]}}}}}"),
            expected);
}

TEST_F(RenderTest,
       OverridesVariablesOfInitContainersThatDefineThemOrRunMainImage) {
  EXPECT_EQ(RenderPodSpec(R"(
    containers: [{name: web, image: shop}]
    initContainers:
      - {name: migrate, image: shop}
      - {name: seed, image: psql, env: [{name: DB, value: production}]}
      - {name: chown, image: busybox})",
                          "{env: {DB: scratch, MODE: b}}")["initContainers"],
            ParseYamlValue(R"(
    - {name: migrate, image: shop, env: [{name: DB, value: scratch}, {name: MODE, value: b}]}
    - {name: seed, image: psql, env: [{name: DB, value: scratch}]}
    - {name: chown, image: busybox})"));
}

TEST_F(RenderTest, SetsImageOfDefaultContainer) {
  GetPodTemplate()["metadata"]["annotations"]
                  ["kubectl.kubernetes.io/default-container"] = "web";
  EXPECT_EQ(
      RenderPodSpec("{containers: [{name: proxy, image: proxy}, {name: web, "
                    "image: old}]}",
                    "{image: new}"),
      ParseYamlValue("{containers: [{name: proxy, image: proxy}, {name: web, "
                     "image: new}]}"));
}

TEST_F(RenderTest, OrdersAddedVariableBeforeBaseVariableThatRefersToIt) {
  const std::string base =
      "{containers: [{name: web, image: shop, env: [{name: URL, value: "
      "'http://$(HOST)'}]}]}";
  EXPECT_EQ(
      RenderPodSpec(base, "{env: {HOST: a}}")["containers"][0]["env"],
      ParseYamlValue(
          "[{name: HOST, value: a}, {name: URL, value: 'http://$(HOST)'}]"));
}

TEST_F(RenderTest, MakesSchedulingRulesSelectOwnPods) {
  for (const bool isolate : {false, true}) {
    parent.spec["isolate"] = isolate;
    const Json pod_spec = RenderPodSpec(R"(
      containers: [{name: web, image: shop}]
      topologySpreadConstraints: [{labelSelector: {matchLabels: {app: shop}}}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector: {matchExpressions: [{key: app, operator: In, values: [shop]}]}
            - labelSelector: {matchLabels: {app: database}})",
                                        "{}");
    const Json& terms =
        pod_spec["affinity"]["podAntiAffinity"]
                ["requiredDuringSchedulingIgnoredDuringExecution"];
    StringMap labels = {{"mutantops.neiam.org/owner", "shop"}};
    if (!isolate) labels["app"] = "shop";
    for (const Json& rule :
         {terms[0], pod_spec["topologySpreadConstraints"][0]}) {
      EXPECT_FALSE(
          MatchesLabelSelector(rule["labelSelector"], {{"app", "shop"}}));
      for (const std::string label : {"eu", "us"}) {
        labels["mutation"] = label;
        EXPECT_EQ(MatchesLabelSelector(rule["labelSelector"], labels),
                  label == "eu")
            << rule;
      }
    }
    EXPECT_EQ(terms[1], ParseYamlValue(
                            "{labelSelector: {matchLabels: {app: database}}}"));
  }
}

TEST_F(RenderTest, KeepsAffinityToOtherWorkloads) {
  GetPodTemplate()["metadata"]["labels"]["part-of"] = "store";
  const std::string base = R"(
    containers: [{name: web, image: shop}]
    affinity:
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector: {matchLabels: {part-of: store}}
          - labelSelector: {matchExpressions: [{key: app, operator: In, values: [shop, cache]}]})";
  EXPECT_EQ(RenderPodSpec(base, "{}"), ParseYamlValue(base));
}

TEST_F(RenderTest, MergesPortsByNumberAndProtocol) {
  EXPECT_THAT(
      RenderPodSpec("{containers: [{name: web, image: shop, ports: "
                    "[{containerPort: 443}]}]}",
                    "{patch: {spec: {template: {spec: {containers: [{name: "
                    "web, ports: [{containerPort: 443, protocol: UDP}]}]}}}}}")
          ["containers"][0]["ports"]
              .get<Json::array_t>(),
      ::testing::UnorderedElementsAre(
          ParseYamlValue("{containerPort: 443}"),
          ParseYamlValue("{containerPort: 443, protocol: UDP}")));
}

}  // namespace
}  // namespace mutant::planner::mutation
