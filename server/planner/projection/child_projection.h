// Projections: the fields that informers cache for the objects that plans
// depend on.

#ifndef SERVER_PLANNER_PROJECTION_CHILD_PROJECTION_H_
#define SERVER_PLANNER_PROJECTION_CHILD_PROJECTION_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kubernetes/api/object.h"
#include "manifest/json/json.h"
#include "server/planner/projection/workload_rollout.h"

namespace mutant::planner {

// The value of kAppliedAnnotation. It distinguishes an in-sync child from an
// outdated or drifted one without an API request, and without comparing the
// rendered object to the API server's defaulted object.
struct AppliedState {
  // ChildSyncState::digest of the write.
  std::string digest;
  // The generation that the write produced. Any later spec change increments
  // it.
  int64_t generation = 0;
  // The labels that mutantd set. Label changes do not increment the generation.
  StringMap labels = {};
  // The other keys that mutantd set, as opposed to other writers. Sorted.
  std::vector<std::string> annotation_keys = {};
  std::vector<std::string> pod_label_keys = {};
  std::vector<std::string> pod_annotation_keys = {};
  // ComputeServiceDigest of a Service, which has no generation.
  std::string service_digest = {};
  // An autoscaler owned `replicas`, and the desired count was not 0. A live
  // count of 0 is then the autoscaler's decision.
  bool may_scale_to_zero = false;
  // For a Deployment: the digest of its pod template, and the timestamp of a
  // ProgressDeadlineExceeded condition caused by an earlier template.
  std::string pod_template_digest = {};
  std::string ignored_deadline_time = {};

  // Returns an empty AppliedState if `object` lacks the annotation.
  static AppliedState FromObject(const Object& object);
  std::string Serialize() const;
};

// The projection of a child of any type. Fields that do not apply to the type
// are empty.
struct ChildProjection {
  // AppliedState::digest, and whether another writer has modified the object
  // since that write.
  std::string digest;
  bool drifted = false;
  // Hash of the live spec, including server defaults.
  size_t spec_hash = 0;

  std::string selector;  // As JSON text.
  int64_t replicas = 0;
  // Pod template labels that other writers added.
  StringMap added_pod_labels;
  StringMap pod_annotations;
  // Hash of the live pod template.
  size_t pod_template_hash = 0;
  // The variables with which Stakater Reloader restarts pods, as "NAME=value".
  std::vector<std::string> reloader_variables;
  // A Service's spec.ports as JSON text, if it has node ports.
  std::string allocated_ports;
  WorkloadRollout rollout;

  // Digest of a Secret's `token` key. The token itself is never cached.
  std::string token_digest;
  // A ControllerRevision's data.record.
  std::string revision_record;
};

using LiveChild = ProjectedObject<ChildProjection>;
using LiveChildPointer = std::shared_ptr<const LiveChild>;

// The result is indexed by its controller's UID.
LiveChild ProjectChild(const ApiType& type, const Json& json);
// Returns the key of the label that selects children of `type` for the
// informer. The label's value names the parent resource.
std::string_view GetChildLabelKey(const ApiType& type);
// Whether the type of `service` has node ports.
bool HasNodePorts(const Json& service);

// Returns a digest of a Service's spec. The defaults and the addresses that the
// API server adds to a ClusterIP Service do not change it.
std::string ComputeServiceDigest(const Json& service);

// Returns a HorizontalPodAutoscaler, indexed by MakeAutoscalerIndexKey of its
// scaleTargetRef.
Object ProjectAutoscaler(const Json& json);
std::string MakeAutoscalerIndexKey(std::string_view kind,
                                   std::string_view name);

// Returns the digest that is cached and compared instead of `token`.
std::string ComputeTokenDigest(std::string_view token);

bool IsPaused(const StringMap& annotations);

// Whether a Mutation or a MutantDeployment controls `deployment`.
bool IsVariant(const Object& deployment);

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_PROJECTION_CHILD_PROJECTION_H_
