#include "server/testing/manifests.h"

#include <string>

#include "absl/strings/str_replace.h"
#include "manifest/testing/yaml_literal.h"

namespace mutant {

Json MakeMutationManifest(const std::string& name,
                          const std::string& variants) {
  return ParseYamlValue(
      absl::StrReplaceAll(R"(
    apiVersion: neiam.org/v1
    kind: Mutation
    metadata: {name: NAME}
    spec:
      deployment:
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: NAME}
        spec:
          selector: {matchLabels: {app: NAME}}
          template:
            metadata: {labels: {app: NAME}}
            spec: {containers: [{name: web, image: "shop:1"}]}
      variants: VARIANTS)",
                          {{"NAME", name}, {"VARIANTS", variants}}));
}

Json& GetBaseDeployment(Json& manifest) {
  return manifest["spec"]["deployment"];
}

Json& GetBaseContainer(Json& manifest) {
  return GetBaseDeployment(
      manifest)["spec"]["template"]["spec"]["containers"][0];
}

}  // namespace mutant
