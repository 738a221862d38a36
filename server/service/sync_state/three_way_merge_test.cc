#include "server/service/sync_state/three_way_merge.h"

#include <string>

#include "base/testing/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/testing/yaml_literal.h"
#include "server/kinds/mutation/kind.h"

namespace mutant::service {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

MergeResult MergeYamlBodies(const std::string& base, const std::string& local,
                            const std::string& remote) {
  return MergeBodies(planner::mutation::GetMutationKind(), ParseYamlValue(base),
                     ParseYamlValue(local), ParseYamlValue(remote));
}

TEST(ThreeWayMergeTest, MergesChangesToDifferentVariants) {
  const MergeResult merged = MergeYamlBodies(
      "{spec: {variants: [{label: a, instances: 1}, {label: b}, {label: c}]}}",
      "{spec: {variants: [{label: a, instances: 2}, {label: c}, {label: "
      "local}]}}",
      "{spec: {variants: [{label: a, instances: 1, env: {A: x}}, {label: b}, "
      "{label: remote}]}}");
  EXPECT_EQ(merged.body,
            ParseYamlValue(
                "{spec: {variants: [{label: a, instances: 2, env: {A: x}}, "
                "{label: local}, {label: remote}]}}"));
  EXPECT_THAT(merged.conflicts, IsEmpty());
}

TEST(ThreeWayMergeTest, MergesContainersByName) {
  EXPECT_EQ(MergeYamlBodies(
                "{spec: {containers: [{name: a, image: one}]}}",
                "{spec: {containers: [{name: a, image: two}]}}",
                "{spec: {containers: [{name: a, image: one, args: [x]}]}}")
                .body,
            ParseYamlValue(
                "{spec: {containers: [{name: a, image: two, args: [x]}]}}"));
}

TEST(ThreeWayMergeTest, PrefersLocalValueOnConflict) {
  const MergeResult merged =
      MergeYamlBodies("{spec: {variants: [{label: a, instances: 1}]}}",
                      "{spec: {variants: [{label: a, instances: 2}]}}",
                      "{spec: {variants: [{label: a, instances: 3}]}}");
  EXPECT_EQ(merged.body["spec"]["variants"][0]["instances"], 2);
  EXPECT_THAT(merged.conflicts, ElementsAre("spec.variants[a].instances"));
}

TEST(ThreeWayMergeTest, PrefersDeletionOverEditFromEitherSide) {
  const std::string base = "{spec: {variants: [{label: a, instances: 1}]}}";
  const std::string edited = "{spec: {variants: [{label: a, instances: 2}]}}";
  const std::string deleted = "{spec: {variants: []}}";
  EXPECT_EQ(MergeYamlBodies(base, edited, deleted).body,
            ParseYamlValue(deleted));
  EXPECT_EQ(MergeYamlBodies(base, deleted, edited).body,
            ParseYamlValue(deleted));
  EXPECT_THAT(MergeYamlBodies(base, edited, deleted).conflicts,
              ElementsAre("spec.variants[a]"));
}

TEST(ThreeWayMergeTest, RetainsRemoteLabelWhenLastLocalLabelIsRemoved) {
  EXPECT_EQ(MergeYamlBodies("{labels: {a: x}, spec: {}}", "{spec: {}}",
                            "{labels: {a: x, b: z}, spec: {}}")
                .body,
            ParseYamlValue("{labels: {b: z}, spec: {}}"));
}

TEST(ThreeWayMergeTest, UsesLocalDeploymentAndAllVariantsWithoutMergeBase) {
  EXPECT_EQ(
      MergeYamlBodies("null",
                      "{spec: {deployment: {a: 1}, variants: [{label: a}]}}",
                      "{spec: {deployment: {b: 1}, variants: [{label: b}]}}")
          .body,
      ParseYamlValue(
          "{spec: {deployment: {a: 1}, variants: [{label: a}, {label: b}]}}"));
}

TEST(ThreeWayMergeTest, PrefersRemoteValuesForGitManagedFields) {
  const std::string base = "{spec: {deployment: {a: 1}, variants: []}}";
  const std::string local =
      "{spec: {deployment: {a: 2}, variants: [{label: a}]}}";
  const std::string git_fields =
      "labels: {helm.toolkit.fluxcd.io/name: x}, spec: {deployment: {a: 3}, "
      "variants: []}";
  EXPECT_EQ(MergeYamlBodies(base, local, "{" + git_fields + "}").body,
            ParseYamlValue("{" + git_fields + "}"));
  EXPECT_EQ(
      MergeYamlBodies(
          base, local,
          "{annotations: {mutantops.neiam.org/runtime-variants: 'true'}, " +
              git_fields + "}")
          .body["spec"],
      ParseYamlValue("{deployment: {a: 3}, variants: [{label: a}]}"));
}

}  // namespace
}  // namespace mutant::service
