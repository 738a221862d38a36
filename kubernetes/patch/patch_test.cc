#include "kubernetes/patch/patch.h"

#include <random>
#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/testing/status_matchers.h"
#include "base/testing/temp_directory.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "manifest/field.h"
#include "manifest/json/json.h"
#include "manifest/testing/yaml_literal.h"

namespace mutant {
namespace {

// Generates random Deployments and patches. Names come from a small set, so
// that patches often match existing entries.
class DeploymentGenerator {
 public:
  explicit DeploymentGenerator(unsigned seed) : random_(seed) {}

  Json GenerateDeployment(bool as_patch) {
    generating_patch_ = as_patch;
    Json pod = GenerateMap(
        {{"containers",
          GenerateList("name", [&] { return GenerateContainer(); })},
         {"initContainers",
          GenerateList("name", [&] { return GenerateContainer(); })},
         {"volumes", GenerateList("name", [&] { return GenerateVolume(); })},
         {"imagePullSecrets",
          GenerateList("name", [] { return Json::object(); })},
         {"hostAliases", GenerateList("ip",
                                      [&] {
                                        return GenerateMap(
                                            {{"hostnames",
                                              GenerateStringList()}});
                                      })},
         {"topologySpreadConstraints",
          GenerateList(
              "topologyKey",
              [&] { return GenerateMap({{"maxSkew", 1 + GenerateInt(3)}}); })},
         {"tolerations", Json::array({{{"key", GenerateString()}}})},
         {"nodeSelector", GenerateStringMap()}});
    Json deployment = {
        {"metadata", GenerateMap({{"labels", GenerateStringMap()}})},
        {"spec", GenerateMap({{"replicas", GenerateInt(5)},
                              {"strategy", MakeStrategy()}})}};
    deployment["spec"].erase("$patch");
    // Always include volumes in the base: if the patch adds the list, kubectl
    // leaves $retainKeys in its output, which the API server would reject.
    if (!as_patch)
      pod.emplace("volumes",
                  GenerateList("name", [&] { return GenerateVolume(); }));
    deployment["metadata"].erase("$patch");
    deployment["spec"]["template"]["spec"] = std::move(pod);
    if (!as_patch)
      deployment.update(
          ParseYamlValue("{apiVersion: apps/v1, kind: Deployment}"));
    if (!as_patch) deployment["metadata"]["name"] = "web";
    return deployment;
  }

 private:
  int GenerateInt(int upper_bound) {
    return static_cast<int>(random_() % upper_bound);
  }
  std::string GenerateString() {
    return std::string(1, static_cast<char>('a' + GenerateInt(5)));
  }
  Json GenerateStringList() {
    return Json::array({GenerateString(), GenerateString()});
  }
  Json GenerateStringMap() {
    return GenerateMap({{GenerateString(), GenerateString()},
                        {GenerateString(), GenerateString()},
                        {GenerateString(), GenerateString()}});
  }

  Json GenerateMap(const std::vector<std::pair<std::string, Json>>& fields) {
    Json map = Json::object();
    for (const auto& [key, value] : fields) {
      if (GenerateInt(4) > 0)
        map[key] = generating_patch_ && GenerateInt(10) == 0 ? Json() : value;
    }
    if (generating_patch_ && GenerateInt(15) == 0 &&
        fields[0].second.is_string()) {
      RemoveNullFields(map);
      map["$patch"] = GenerateInt(2) == 0 ? "replace" : "delete";
    }
    return map;
  }

  Json GenerateList(const std::string& key,
                    absl::FunctionRef<Json()> generate_entry) {
    Json list = Json::array();
    const bool replace = generating_patch_ && GenerateInt(10) == 0;
    std::set<Json> used_names;
    for (int count = 1 + GenerateInt(4); count > 0; --count) {
      const Json name = key == "containerPort" ? Json(80 + GenerateInt(5))
                                               : Json(GenerateString());
      if (!used_names.insert(name).second) continue;
      // kubectl copies a new entry verbatim, so an entry that may be absent
      // from the base must contain no directive or null.
      const bool is_patch = std::exchange(
          generating_patch_, generating_patch_ && !replace && name == "a");
      Json entry = is_patch && !replace && GenerateInt(5) == 0
                       ? Json{{"$patch", "delete"}}
                       : generate_entry();
      if (entry.size() > 1 || entry.value("$patch", "") == "replace")
        entry.erase("$patch");
      generating_patch_ = is_patch;
      entry[key] = name;
      list.push_back(std::move(entry));
    }
    if (!generating_patch_ && key != "containerPort" &&
        !used_names.contains("a"))
      list.push_back({{key, "a"}});
    if (replace) list.push_back({{"$patch", "replace"}});
    return list;
  }

  Json GenerateContainer() {
    return GenerateMap(
        {{"args", GenerateStringList()},
         {"image", GenerateString()},
         {"resources", GenerateMap({{"limits", GenerateStringMap()}})},
         {"env", GenerateList("name",
                              [&] {
                                return GenerateMap(
                                    {{"value", GenerateString()}});
                              })},
         {"ports", GenerateList("containerPort",
                                [&] {
                                  return GenerateMap(
                                      {{"name", GenerateString()}});
                                })},
         {"volumeMounts", GenerateList("mountPath", [&] {
            return GenerateMap({{"name", GenerateString()}});
          })}});
  }

  Json GenerateVolume() {
    Json volume = {{GenerateInt(2) == 0 ? "configMap" : "secret",
                    {{"optional", GenerateInt(2) == 0}}}};
    if (generating_patch_ && GenerateInt(2) == 0)
      volume["$retainKeys"] = {"name", volume.begin().key()};
    return volume;
  }

  Json MakeStrategy() const {
    return generating_patch_
               ? ParseYamlValue("{type: Recreate}")
               : ParseYamlValue(
                     "{type: RollingUpdate, rollingUpdate: {maxSurge: 2}}");
  }

  std::mt19937 random_;
  bool generating_patch_ = false;
};

TEST(PatchTest, MatchesKubectlOnRandomPatches) {
  const TempDirectory temp_directory;
  for (unsigned seed = 1; seed <= 40; ++seed) {
    DeploymentGenerator generator(seed);
    const Json patch = generator.GenerateDeployment(/*as_patch=*/true);
    std::vector<Json> bases;
    std::string bases_json;
    for (int i = 0; i < 25; ++i)
      bases_json += PrintJson(
          bases.emplace_back(generator.GenerateDeployment(/*as_patch=*/false)));
    std::istringstream kubectl_output(RunCommandOrThrow(
        {{"kubectl", "patch", "--local", "-f",
          temp_directory.WriteFile("bases.json", bases_json), "-p",
          PrintJson(patch), "-o", "json"},
         {{"HOME", temp_directory.path()}, {"KUBECONFIG", ""}}}));
    for (const Json& base : bases) {
      Json expected;
      kubectl_output >> expected;
      const Json patched = ValueOrThrow(PatchDeployment(base, Field(patch)));
      ASSERT_TRUE(patched == expected)
          << "seed " << seed
          << "\ndiff from kubectl's output: " << Json::diff(patched, expected)
          << "\nbase " << base << "\npatch " << patch;
    }
  }
}

TEST(PatchTest, RejectsUnsupportedOrMalformedPatches) {
  const auto apply_patch = [](const std::string& patch) {
    return PatchDeployment(Json::object(),
                           Field(ParseYamlValue(patch), "patch"));
  };
  EXPECT_THAT(
      apply_patch("{spec: {$setElementOrder/containers: []}}"),
      FailsWith(kInvalidArgument,
                "patch.spec.$setElementOrder/containers: is not supported"));
  EXPECT_THAT(apply_patch("{spec: {$patch: merge}}"),
              FailsWith(kInvalidArgument, "must be delete or replace"));
  EXPECT_THAT(apply_patch("{containers: [{image: a}]}"),
              FailsWith(kInvalidArgument, "containers[0].name: is required"));
  EXPECT_THAT(apply_patch("{tolerations: [{$patch: delete}]}"),
              FailsWith(kInvalidArgument, "replaced atomically"));
  EXPECT_THAT(apply_patch("{strategy: {$retainKeys: [a], type: b}}"),
              FailsWith(kInvalidArgument, "must list \"type\""));
}

}  // namespace
}  // namespace mutant
