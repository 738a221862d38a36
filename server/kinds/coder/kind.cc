#include "server/kinds/coder/kind.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "deploy/crds.h"
#include "manifest/field.h"
#include "manifest/image.h"
#include "manifest/json/json.h"
#include "manifest/names.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/object_builders.h"
#include "server/planner/projection/child_projection.h"

namespace mutant::planner::coder {
namespace {

constexpr int kPort = 3000;
// UID of the Coder image's user. The image's entrypoint is `coder server`.
constexpr int kRunAsUser = 1000;

constexpr char kDefaultImage[] = "ghcr.io/coder/coder:v2.38.10";
// The default of format 1, whose Deployments lack kImageAnnotation.
constexpr char kFormat1Image[] = "ghcr.io/coder/coder:latest";
constexpr std::string_view kImageAnnotation = "mutantops.neiam.org/image";
constexpr char kRelayUrlVariable[] = "CODER_DERP_SERVER_RELAY_URL";
constexpr auto kClaimInformer =
    MakeInformerSpec<ProjectPatchTarget>(kPersistentVolumeClaims);

struct Spec {
  std::string image;
  int64_t replicas = 1;
  std::string access_url;
  std::string database_secret;
  Json extra_env;
  Json resources;
  // Whether more than one replica can run.
  bool is_replicated = false;
};

absl::StatusOr<Spec> ParseSpec(const Field& spec) {
  RETURN_IF_ERROR(
      spec.CheckKnownKeys({"image", "replicas", "accessUrl", "databaseSecret",
                           "extraEnv", "resources"}));
  Spec parsed;
  ASSIGN_OR_RETURN(parsed.image, spec["image"].GetOptionalString());
  ASSIGN_OR_RETURN(parsed.replicas, spec["replicas"].GetIntegerOrDefault(1, 0));
  ASSIGN_OR_RETURN(parsed.access_url, spec["accessUrl"].GetOptionalString());
  if (!parsed.access_url.empty() &&
      !parsed.access_url.starts_with("https://") &&
      !parsed.access_url.starts_with("http://"))
    return spec["accessUrl"].MakeError("must start with https:// or http://");
  ASSIGN_OR_RETURN(parsed.database_secret,
                   spec["databaseSecret"].GetOptionalString());
  if (parsed.database_secret.empty() && parsed.replicas > 1)
    return spec["replicas"].MakeError(absl::StrCat(
        "must be 0 or 1 with the built-in database, got ", parsed.replicas,
        "; set databaseSecret to run more replicas"));
  if (!parsed.database_secret.empty())
    RETURN_IF_ERROR(CheckDnsSubdomain(spec["databaseSecret"].path(),
                                      parsed.database_secret));
  ASSIGN_OR_RETURN(const std::vector<Field> env_vars,
                   spec["extraEnv"].GetList());
  for (const Field& env_var : env_vars) {
    ASSIGN_OR_RETURN(const std::string name, env_var["name"].GetString());
    if (name == "CODER_ACCESS_URL")
      return env_var["name"].MakeError(
          "CODER_ACCESS_URL is reserved; set spec.accessUrl instead");
    if (name == "CODER_HTTP_ADDRESS")
      return env_var["name"].MakeError(
          "CODER_HTTP_ADDRESS is reserved; the Service and the readiness probe "
          "require Coder to listen on port 3000");
    RETURN_IF_ERROR(env_var["value"].GetOptionalString().status());
  }
  RETURN_IF_ERROR(spec["resources"].CheckOptionalObject());
  parsed.extra_env = spec["extraEnv"].json();
  parsed.resources = spec["resources"].json();
  return parsed;
}

// A newer Coder migrates its database irreversibly, so a resource without
// spec.image keeps the image that it last ran.
std::string SelectDefaultImage(const ParentResource& parent,
                               const LiveChild* deployment) {
  if (deployment != nullptr &&
      deployment->annotations.contains(kImageAnnotation))
    return std::string(
        GetValueOrEmpty(deployment->annotations, kImageAnnotation));
  if (const std::string& image = GetStringAt(parent.status, {"image"});
      !image.empty())
    return image;
  return deployment == nullptr ? kDefaultImage : kFormat1Image;
}

Json MakeContainer(const Spec& spec, const std::string& access_url) {
  // Without an access URL, Coder opens a public tunnel to itself.
  Json env =
      Json::array({{{"name", "CODER_HTTP_ADDRESS"},
                    {"value", absl::StrCat("0.0.0.0:", kPort)}},
                   {{"name", "CODER_ACCESS_URL"}, {"value", access_url}}});
  if (!spec.database_secret.empty())
    env.push_back({{"name", "CODER_PG_CONNECTION_URL"},
                   {"valueFrom",
                    {{"secretKeyRef",
                      {{"name", spec.database_secret}, {"key", "url"}}}}}});
  const auto is_in_extra_env = [&](const std::string& name) {
    return !FindElementByField(spec.extra_env, "name", name).is_null();
  };
  // Replicas relay workspace connections to each other.
  const bool needs_relay_url =
      spec.is_replicated && !is_in_extra_env(kRelayUrlVariable);
  if (needs_relay_url)
    env.push_back(
        {{"name", "KUBE_POD_IP"},
         {"valueFrom", {{"fieldRef", {{"fieldPath", "status.podIP"}}}}}});
  // An entry of extraEnv replaces mutantd's.
  std::erase_if(env.get_ref<Json::array_t&>(), [&](const Json& env_var) {
    return is_in_extra_env(GetStringAt(env_var, {"name"}));
  });
  for (const Json& env_var : spec.extra_env) env.push_back(env_var);
  // Last, because $(KUBE_POD_IP) expands only after its definition.
  if (needs_relay_url)
    env.push_back({{"name", kRelayUrlVariable},
                   {"value", absl::StrCat("http://$(KUBE_POD_IP):", kPort)}});
  Json container = {
      {"name", "coder"},
      {"image", spec.image},
      {"env", std::move(env)},
      {"ports", Json::array({{{"name", "http"}, {"containerPort", kPort}}})},
      {"readinessProbe",
       {{"httpGet", {{"path", "/healthz"}, {"port", "http"}}}}}};
  SetOrErase(container, "resources", spec.resources);
  return container;
}

Json MakeDeployment(const ParentResource& parent, const Spec& spec,
                    const std::string& access_url, const StringMap& labels,
                    const std::string& claim_name) {
  Json deployment = MakeObject(kDeployments, parent, parent.name, labels);
  deployment["metadata"]["annotations"][kImageAnnotation] = spec.image;
  Json pod_spec =
      MakeRestrictedPodSpec(MakeContainer(spec, access_url), kRunAsUser);
  deployment["spec"] = {{"replicas", spec.replicas},
                        {"selector", {{"matchLabels", labels}}}};
  if (!claim_name.empty()) {
    pod_spec["containers"][0]["volumeMounts"].push_back(
        {{"name", "data"}, {"mountPath", "/home/coder/.config"}});
    pod_spec["volumes"].push_back(
        {{"name", "data"},
         {"persistentVolumeClaim", {{"claimName", claim_name}}}});
    // A rolling update would let two servers open the same database directory.
    deployment["spec"]["strategy"]["type"] = "Recreate";
  }
  deployment["spec"]["template"] = {{"metadata", {{"labels", labels}}},
                                    {"spec", std::move(pod_spec)}};
  return deployment;
}

class CoderControlPlane : public Kind {
 public:
  CoderControlPlane()
      : Kind(crds::codercontrolplanes,
             {.child_types = {kDeployments, kServices},
              .stores_state_in_status = true,
              .default_status = {{"phase", "Pending"}}}) {}

  absl::Status Validate(std::string_view /*name*/,
                        const Field& spec) const override {
    return ParseSpec(spec).status();
  }
  void Normalize(Json& spec) const override { RemoveNullFields(spec); }

  absl::StatusOr<Plan> MakePlan(const ParentResource& parent,
                                const ObservedState& observed,
                                absl::Time /*now*/) const override {
    ASSIGN_OR_RETURN(Spec spec, ParseSpec(Field(parent.spec, "spec")));
    const LiveChild* live_deployment =
        observed.FindChild({kDeployments, parent.name});
    if (spec.image.empty())
      spec.image = SelectDefaultImage(parent, live_deployment);
    spec.is_replicated = spec.replicas > 1 || observed.autoscaled.contains(
                                                  {kDeployments, parent.name});
    RETURN_IF_ERROR(CheckServiceName("metadata.name", parent.name));
    RETURN_IF_ERROR(ImageReference::Parse(spec.image, "spec.image").status());
    const StringMap labels = {{"app.kubernetes.io/name", "coder"},
                              {std::string(kOwnerLabel), parent.name}};
    const std::string access_url =
        spec.access_url.empty()
            ? absl::StrCat("http://", parent.name, ".", parent.ns, ".svc")
            : spec.access_url;
    const std::string claim_name =
        spec.database_secret.empty() ? parent.name + "-coder-data" : "";

    Plan plan;
    // The claim has no owner reference, so it is never pruned or garbage
    // collected.
    if (!claim_name.empty() &&
        observed.GetObject(kClaimInformer, claim_name) == nullptr) {
      plan.patches.push_back({"create PersistentVolumeClaim " + claim_name,
                              &kClaimInformer, nullptr, [claim_name] {
                                return MakeVolumeClaim(claim_name, "10Gi");
                              }});
    }
    plan.AddChild(
        MakeChild(kDeployments, parent,
                  MakeDeployment(parent, spec, access_url, labels, claim_name)),
        observed);
    if (plan.health_status.health != Health::kReady)
      plan.pod_selectors = {FormatLabelSelector(labels)};
    Json service = MakeObject(kServices, parent, parent.name, labels);
    service["spec"] = {
        {"selector", labels},
        {"ports",
         Json::array(
             {{{"name", "http"}, {"port", 80}, {"targetPort", "http"}}})}};
    plan.AddChild(MakeChild(kServices, parent, std::move(service)), observed);

    const int64_t ready_replicas =
        live_deployment == nullptr
            ? 0
            : live_deployment->projection.rollout.ready_replicas;
    plan.status = {{"phase", ready_replicas > 0 &&
                                     plan.health_status.health == Health::kReady
                                 ? "Ready"
                                 : "Pending"},
                   {"url", access_url},
                   {"image", spec.image},
                   {"readyReplicas", ready_replicas}};
    if (spec.image.ends_with(":latest"))
      plan.warnings.emplace_back(
          "any pod restart can upgrade Coder and migrate its database, because "
          "the image has the tag latest; set spec.image to the version that "
          "runs now");
    return plan;
  }
};

}  // namespace

const Kind& GetCoderControlPlaneKind() {
  static const absl::NoDestructor<CoderControlPlane> kKind;
  return *kKind;
}

}  // namespace mutant::planner::coder
