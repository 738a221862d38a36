#include "server/planner/child_object.h"

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/crypto.h"
#include "manifest/json/json.h"
#include "server/planner/metadata_keys.h"
#include "server/planner/projection/child_projection.h"
#include "server/planner/projection/pod_template.h"

namespace mutant::planner {
namespace {

std::vector<std::string> GetKeys(const StringMap& map) {
  return map | std::views::keys | std::ranges::to<std::vector>();
}

void PreserveUnmanagedKeys(const StringMap& live_entries,
                           const std::vector<std::string>& managed_keys,
                           Json& metadata, std::string_view field_name) {
  for (const auto& [key, value] : live_entries) {
    if (!std::ranges::binary_search(managed_keys, key))
      metadata[field_name].emplace(key, value);
  }
}

// Returns the generation that the write is expected to produce. An annotation
// change increments a Deployment's generation. For other types only a spec
// change does, so the prediction can be too high; the child then appears
// drifted, and a second write corrects its AppliedState.
int64_t PredictGeneration(const Child& child,
                          const ChildSyncState& sync_state) {
  if (sync_state.live == nullptr) return 1;
  const int64_t generation = sync_state.live->generation;
  const bool prediction_too_high =
      child.id.type != kDeployments &&
      sync_state.state == ChildSyncState::kDrifted &&
      AppliedState::FromObject(*sync_state.live).generation > generation;
  return prediction_too_high ? generation : generation + 1;
}

// The API server keeps an allocated node port only if its port keeps its name.
// This also keeps it if the port keeps its number and protocol.
void PreserveNodePorts(const Json& live_ports, Json& service) {
  if (!HasNodePorts(service) || GetListAt(service, {"spec", "ports"}).empty())
    return;
  Json& ports = service["spec"]["ports"];
  const auto get_port_key = [](const Json& port) {
    const std::string& protocol = GetStringAt(port, {"protocol"});
    return std::pair(GetIntAt(port, {"port"}),
                     protocol.empty() ? "TCP" : protocol);
  };
  std::set<int64_t> requested_node_ports;
  for (const Json& port : ports)
    requested_node_ports.insert(GetIntAt(port, {"nodePort"}));
  for (const Json& live_port : live_ports) {
    const int64_t node_port = GetIntAt(live_port, {"nodePort"});
    const auto port =
        std::ranges::find(ports, get_port_key(live_port), get_port_key);
    if (port != ports.end() && node_port != 0 &&
        GetIntAt(*port, {"nodePort"}) == 0 &&
        !requested_node_ports.contains(node_port))
      (*port)["nodePort"] = node_port;
  }
}

void PreserveUnmanagedFields(const ApiType& type, const LiveChild& live,
                             const AppliedState& last_applied, bool autoscaled,
                             Json& object) {
  Json& metadata = object["metadata"];
  metadata.update(MakePreconditionMetadata(live));
  PreserveUnmanagedKeys(live.labels, GetKeys(last_applied.labels), metadata,
                        "labels");
  PreserveUnmanagedKeys(live.annotations, last_applied.annotation_keys,
                        metadata, "annotations");
  if (type == kServices)
    PreserveNodePorts(ParseJsonOrNull(live.projection.allocated_ports), object);
  if (type != kDeployments && type != kStatefulSets) return;

  const auto& projection = live.projection;
  Json& spec = object["spec"];
  Json& pod_metadata = spec["template"]["metadata"];
  PreserveUnmanagedKeys(projection.added_pod_labels, {}, pod_metadata,
                        "labels");
  PreserveUnmanagedKeys(projection.pod_annotations,
                        last_applied.pod_annotation_keys, pod_metadata,
                        "annotations");
  // A base exported from a cluster may have its own restartedAt annotation.
  // The later timestamp wins.
  if (const std::string_view restart_time =
          GetValueOrEmpty(projection.pod_annotations, kRestartedAtAnnotation);
      restart_time >
      GetStringAt(pod_metadata, {"annotations", kRestartedAtAnnotation})) {
    pod_metadata["annotations"][kRestartedAtAnnotation] = restart_time;
  }
  // A HorizontalPodAutoscaler does not scale up from 0, so a count of 0 that
  // mutantd
  // wrote is not preserved.
  if (autoscaled &&
      (projection.replicas > 0 || last_applied.may_scale_to_zero) &&
      GetIntAt(spec, {"replicas"}, 1) > 0)
    spec["replicas"] = projection.replicas;
}

}  // namespace

std::string ComputePodTemplateDigest(const Json& workload) {
  return ComputeShortDigest(
             {PrintJson(GetValueAt(workload, {"spec", "template"}))})
      .substr(0, 8);
}

Json BuildChildObject(const Child& child, const ChildSyncState& sync_state,
                      bool autoscaled, const ApiType& cr_type,
                      const Object& cr) {
  Json object = child.render();
  const LiveChild* live = sync_state.live;
  const Json& pod_metadata =
      GetValueAt(object, {"spec", "template", "metadata"});
  AppliedState applied_state = {
      .digest = sync_state.digest,
      .generation = PredictGeneration(child, sync_state),
      .labels = GetStringMapAt(object, {"metadata", "labels"}),
      .annotation_keys =
          GetKeys(GetStringMapAt(object, {"metadata", "annotations"})),
      .pod_label_keys = GetKeys(GetStringMapAt(pod_metadata, {"labels"})),
      .pod_annotation_keys =
          GetKeys(GetStringMapAt(pod_metadata, {"annotations"})),
      .may_scale_to_zero =
          autoscaled && GetIntAt(object, {"spec", "replicas"}, 1) > 0};
  if (child.id.type == kDeployments)
    applied_state.pod_template_digest = ComputePodTemplateDigest(object);
  if (live != nullptr) {
    const AppliedState last_applied = AppliedState::FromObject(*live);
    applied_state.ignored_deadline_time =
        last_applied.pod_template_digest == applied_state.pod_template_digest
            ? last_applied.ignored_deadline_time
            : live->projection.rollout.deadline_exceeded_time;
    PreserveUnmanagedFields(child.id.type, *live, last_applied, autoscaled,
                            object);
  } else {
    object["metadata"]["ownerReferences"] =
        Json::array({{{"apiVersion", cr_type.api_version},
                      {"kind", cr_type.kind},
                      {"name", cr.name},
                      {"uid", cr.uid},
                      {"controller", true},
                      {"blockOwnerDeletion", true}}});
  }
  if (child.id.type == kServices)
    applied_state.service_digest = ComputeServiceDigest(object);
  if (child.management_policy == Child::kManaged)
    object["metadata"]["annotations"][kAppliedAnnotation] =
        applied_state.Serialize();
  return object;
}

bool HasContentChanged(const LiveChild& before, const LiveChild& after) {
  StringMap annotations = before.annotations;
  annotations[std::string(kAppliedAnnotation)] =
      GetValueOrEmpty(after.annotations, kAppliedAnnotation);
  return before.projection.spec_hash != after.projection.spec_hash ||
         before.labels != after.labels || annotations != after.annotations;
}

}  // namespace mutant::planner
