#include "server/kinds/seaweedfs/kind.h"

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "deploy/crds.h"
#include "manifest/field.h"
#include "manifest/image.h"
#include "manifest/json/json.h"
#include "manifest/names.h"
#include "re2/re2.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/object_builders.h"
#include "server/planner/projection/child_projection.h"

namespace mutant::planner::seaweedfs {
namespace {

constexpr int kPort = 9333;
// SeaweedFS derives its gRPC port from the HTTP port.
constexpr int kGrpcPort = kPort + 10000;
constexpr int64_t kMaxSize = 99;
// Pod annotation: the number of addresses in the -peers flag.
constexpr std::string_view kMembersAnnotation = "mutantops.neiam.org/members";

// Pod annotation: the size of each pod's volume claim.
constexpr std::string_view kStorageAnnotation = "mutantops.neiam.org/storage";

struct Spec {
  int64_t size = 0;
  std::string image;
  std::string storage;
  Json resources;
};

absl::StatusOr<Spec> ParseSpec(const Field& spec) {
  RETURN_IF_ERROR(
      spec.CheckKnownKeys({"size", "image", "storage", "resources"}));
  Spec parsed;
  ASSIGN_OR_RETURN(parsed.size, spec["size"].GetInteger(
                                    0, std::numeric_limits<int32_t>::max()));
  ASSIGN_OR_RETURN(parsed.image, spec["image"].GetOptionalString());
  if (parsed.image.empty()) parsed.image = "chrislusf/seaweedfs:4.18";
  RETURN_IF_ERROR(
      ImageReference::Parse(parsed.image, spec["image"].path()).status());
  ASSIGN_OR_RETURN(parsed.storage, spec["storage"].GetOptionalString());
  if (parsed.storage.empty()) parsed.storage = "1Gi";
  static const LazyRE2 kQuantityPattern = {
      R"(\d+(\.\d+)?([kMGTPE]|[KMGTPE]i|[eE]\d+)?)"};
  if (!RE2::FullMatch(parsed.storage, *kQuantityPattern))
    return spec["storage"].MakeError(
        "must be a size such as 500Mi, 2Gi or 2G, got " +
        QuoteString(parsed.storage));
  RETURN_IF_ERROR(spec["resources"].CheckOptionalObject());
  parsed.resources = spec["resources"].json();
  return parsed;
}

// Indexes a Pod or PersistentVolumeClaim by the name of its Master.
Object ProjectMember(const Json& json) {
  Object object = ProjectPatchTarget(json);
  object.index_keys = {GetStringAt(json, {"metadata", "labels", kOwnerLabel})};
  return object;
}

constexpr std::string_view kMasterLabelSelector =
    "app.kubernetes.io/name=seaweedfs-master";
constexpr auto kMasterPodInformer =
    MakeInformerSpec<ProjectMember>(kPods, kMasterLabelSelector);
// Kubernetes copies a StatefulSet's selector labels to each of its claims.
constexpr auto kMasterClaimInformer = MakeInformerSpec<ProjectMember>(
    kPersistentVolumeClaims, kMasterLabelSelector);

// Returns the size of the quorum whose state the volumes hold, or 0 if there is
// none. Without a live StatefulSet, the claim count is the only record of it.
int64_t GetPersistedQuorumSize(const ParentResource& parent,
                               const ChildProjection* live,
                               const ObservedState& observed) {
  if (live == nullptr || live->replicas == 0) {
    const int64_t claim_count = std::ssize(
        observed.ListObjectsByIndex(kMasterClaimInformer, parent.name));
    if (live == nullptr || claim_count == 0) return claim_count;
  }
  int64_t quorum_size = 0;
  const bool is_parsed = absl::SimpleAtoi(
      GetValueOrEmpty(live->pod_annotations, kMembersAnnotation), &quorum_size);
  return is_parsed && quorum_size >= 0 && quorum_size <= kMaxSize ? quorum_size
                                                                  : 1;
}

Json MakeStatefulSet(const ParentResource& parent, const std::string& name,
                     const Spec& spec, int64_t quorum_size,
                     const StringMap& labels) {
  const std::string domain = absl::StrCat(".", name, ".", parent.ns, ".svc");
  std::vector<std::string> peers;
  peers.reserve(quorum_size);
  for (int64_t i = 0; i < quorum_size; ++i)
    peers.push_back(absl::StrCat(name, "-", i, domain, ":", kPort));
  // Without -resumeState, restarting all masters loses the allocated volume
  // IDs.
  Json container = {
      {"name", "master"},
      {"image", spec.image},
      {"command", {"weed"}},
      {"args",
       {"master", "-ip=$(POD_NAME)" + domain, "-ip.bind=0.0.0.0",
        absl::StrCat("-port=", kPort), "-mdir=/data",
        "-peers=" + absl::StrJoin(peers, ","), "-resumeState"}},
      {"env",
       Json::array({{{"name", "POD_NAME"},
                     {"valueFrom",
                      {{"fieldRef", {{"fieldPath", "metadata.name"}}}}}}})},
      {"ports",
       {{{"name", "http"}, {"containerPort", kPort}},
        {{"name", "grpc"}, {"containerPort", kGrpcPort}}}},
      {"readinessProbe",
       {{"httpGet", {{"path", "/cluster/healthz"}, {"port", "http"}}},
        {"timeoutSeconds", 5}}},
      {"volumeMounts",
       {{{"name", "data"}, {"mountPath", "/data"}},
        {{"name", "tmp"}, {"mountPath", "/tmp"}}}}};
  SetOrErase(container, "resources", spec.resources);
  Json pod_spec = MakeRestrictedPodSpec(std::move(container), /*user_id=*/1000);
  pod_spec["volumes"].push_back(
      {{"name", "tmp"}, {"emptyDir", Json::object()}});
  pod_spec["topologySpreadConstraints"].push_back(
      {{"maxSkew", 1},
       {"topologyKey", "kubernetes.io/hostname"},
       {"whenUnsatisfiable", "ScheduleAnyway"},
       {"labelSelector", {{"matchLabels", labels}}}});

  Json stateful_set = MakeObject(kStatefulSets, parent, name, labels);
  // No pod becomes ready without a quorum, so the pods must start in parallel.
  // The default retention policy keeps the claims.
  stateful_set["spec"] = {
      {"replicas", spec.size},
      {"serviceName", name},
      {"podManagementPolicy", "Parallel"},
      {"selector", {{"matchLabels", labels}}},
      {"template",
       {{"metadata",
         {{"labels", labels},
          {"annotations",
           {{kMembersAnnotation, absl::StrCat(quorum_size)},
            {kStorageAnnotation, spec.storage}}}}},
        {"spec", std::move(pod_spec)}}},
      {"volumeClaimTemplates",
       Json::array({MakeVolumeClaim("data", spec.storage)})}};
  return stateful_set;
}

Json MakeService(const ParentResource& parent, const std::string& name,
                 const StringMap& labels) {
  Json service = MakeObject(kServices, parent, name, labels);
  service["spec"] = {{"clusterIP", "None"},
                     {"publishNotReadyAddresses", true},
                     {"selector", labels},
                     {"ports",
                      {{{"name", "http"}, {"port", kPort}},
                       {{"name", "grpc"}, {"port", kGrpcPort}}}}};
  return service;
}

// Returns the status to report if the live objects must not be updated to
// `spec`, or nullopt if the update is safe.
std::optional<HealthStatus> ValidateTransition(
    const ParentResource& parent, const std::string& name, const Spec& spec,
    const ChildProjection* live, int64_t quorum_size, size_t pod_count) {
  if (const absl::Status name_status = CheckServiceName("metadata.name", name);
      !name_status.ok() || name.size() > 52) {
    return HealthStatus{
        Health::kInvalid,
        absl::StrCat("metadata.name: ", QuoteString(parent.name),
                     " must be at most 45 lowercase letters, digits "
                     "and '-', starting with a letter")};
  }
  if (const std::string_view live_storage =
          live == nullptr
              ? ""
              : GetValueOrEmpty(live->pod_annotations, kStorageAnnotation);
      !live_storage.empty() && live_storage != spec.storage) {
    return HealthStatus{
        Health::kInvalid,
        absl::StrCat(
            "spec.storage: is immutable in a StatefulSet; set it back to ",
            live_storage, " and resize the PersistentVolumeClaims directly")};
  }
  if (spec.size == 0) return std::nullopt;
  if (spec.size % 2 == 0 || spec.size > kMaxSize)
    return HealthStatus{
        Health::kInvalid,
        absl::StrCat("spec.size: must be 0 or an odd number of at most ",
                     kMaxSize, ", got ", spec.size)};
  if (quorum_size == 0 || quorum_size == spec.size) return std::nullopt;
  if (spec.size > quorum_size) {
    return HealthStatus{
        Health::kInvalid,
        absl::StrCat("spec.size: a quorum of ", quorum_size, " cannot grow to ",
                     spec.size,
                     ", because masters that join an existing quorum may fail "
                     "to elect a leader; create a Master of that size under a "
                     "new name or, to discard this Master's state, set the "
                     "size to 0 and delete its PersistentVolumeClaims")};
  }
  // A master reads -peers only at startup, so an old leader would coexist with
  // the leader of the new quorum.
  if (live != nullptr && live->replicas > 0) {
    return HealthStatus{
        Health::kInvalid,
        absl::StrCat("spec.size: ", quorum_size,
                     " running masters cannot be resized to ", spec.size,
                     ", because two quorums could each elect a leader; set "
                     "the size to 0, wait until the Master is Ready, then set "
                     "the new size. The volumes are retained")};
  }
  if (pod_count > 0)
    return HealthStatus{Health::kRollingOut,
                        "waiting for the old masters to stop"};
  return std::nullopt;
}

class Master : public Kind {
 public:
  Master()
      : Kind(crds::masters, {.child_types = {kStatefulSets, kServices},
                             .default_status = {{"nodes", Json::array()}}}) {}

  absl::Status Validate(std::string_view /*name*/,
                        const Field& spec) const override {
    return spec.json().empty() ? absl::OkStatus() : ParseSpec(spec).status();
  }
  void Normalize(Json& spec) const override { RemoveNullFields(spec); }

  absl::StatusOr<Plan> MakePlan(const ParentResource& parent,
                                const ObservedState& observed,
                                absl::Time /*now*/) const override {
    ASSIGN_OR_RETURN(const Spec spec, ParseSpec(Field(parent.spec, "spec")));
    const std::string name = parent.name + "-master";
    const StringMap labels = {{"app.kubernetes.io/name", "seaweedfs-master"},
                              {std::string(kOwnerLabel), parent.name}};
    const LiveChild* stateful_set = observed.FindChild({kStatefulSets, name});
    const ChildProjection* live =
        stateful_set == nullptr ? nullptr : &stateful_set->projection;
    const int64_t quorum_size = GetPersistedQuorumSize(parent, live, observed);
    Plan plan;
    Json& nodes = plan.status["nodes"] = Json::array();
    for (const auto& pod :
         observed.ListObjectsByIndex(kMasterPodInformer, parent.name))
      nodes.push_back(pod->name);
    plan.status["summary"] =
        absl::StrCat(live == nullptr ? 0 : live->rollout.ready_replicas, "/",
                     spec.size, " masters ready");
    if (std::optional<HealthStatus> blocking_status = ValidateTransition(
            parent, name, spec, live, quorum_size, nodes.size())) {
      plan.health_status = *std::move(blocking_status);
      plan.RetainAllChildren(observed);
      return plan;
    }
    plan.AddChild(
        MakeChild(kServices, parent, MakeService(parent, name, labels)),
        observed);
    plan.AddChild(
        MakeChild(
            kStatefulSets, parent,
            MakeStatefulSet(parent, name, spec,
                            spec.size == 0 ? quorum_size : spec.size, labels)),
        observed);
    if (plan.health_status.health != Health::kReady)
      plan.pod_selectors = {FormatLabelSelector(labels)};
    if (std::ssize(nodes) != spec.size)
      plan.health_status.MergeWorst(
          {Health::kRollingOut,
           absl::StrCat(FormatCount(std::ssize(nodes), "pod"), " of ",
                        spec.size)});
    return plan;
  }
};

}  // namespace

const Kind& GetMasterKind() {
  static const absl::NoDestructor<Master> kKind;
  return *kKind;
}

}  // namespace mutant::planner::seaweedfs
