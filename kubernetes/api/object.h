// Kubernetes API types, and the cached representation of a live object.

#ifndef KUBERNETES_API_OBJECT_H_
#define KUBERNETES_API_OBJECT_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "manifest/json/json.h"

namespace mutant {

struct ApiType {
  std::string_view api_version;
  std::string_view kind;
  std::string_view plural;

  // Empty for the core group.
  std::string_view group() const;
  friend auto operator<=>(const ApiType&, const ApiType&) = default;
};

inline constexpr ApiType kAutoscalers = {
    "autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"};
inline constexpr ApiType kPersistentVolumeClaims = {
    "v1", "PersistentVolumeClaim", "persistentvolumeclaims"};
inline constexpr ApiType kConfigMaps = {"v1", "ConfigMap", "configmaps"};
inline constexpr ApiType kControllerRevisions = {
    "apps/v1", "ControllerRevision", "controllerrevisions"};
inline constexpr ApiType kCrds = {"apiextensions.k8s.io/v1",
                                  "CustomResourceDefinition",
                                  "customresourcedefinitions"};
inline constexpr ApiType kCronJobs = {"batch/v1", "CronJob", "cronjobs"};
inline constexpr ApiType kDaemonSets = {"apps/v1", "DaemonSet", "daemonsets"};
inline constexpr ApiType kDeployments = {"apps/v1", "Deployment",
                                         "deployments"};
inline constexpr ApiType kEvents = {"v1", "Event", "events"};
inline constexpr ApiType kLeases = {"coordination.k8s.io/v1", "Lease",
                                    "leases"};
inline constexpr ApiType kNamespaces = {"v1", "Namespace", "namespaces"};
inline constexpr ApiType kNetworkPolicies = {
    "networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"};
inline constexpr ApiType kPods = {"v1", "Pod", "pods"};
inline constexpr ApiType kPodDisruptionBudgets = {
    "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"};
inline constexpr ApiType kReplicaSets = {"apps/v1", "ReplicaSet",
                                         "replicasets"};
inline constexpr ApiType kSecrets = {"v1", "Secret", "secrets"};
inline constexpr ApiType kServices = {"v1", "Service", "services"};
inline constexpr ApiType kStatefulSets = {"apps/v1", "StatefulSet",
                                          "statefulsets"};

// The owner reference with `controller: true`. All fields are empty if the
// object has no controller.
struct ControllerReference {
  std::string kind;
  std::string name;
  std::string uid;
};

// The metadata of a live object.
struct Object {
  std::string ns;
  std::string name;
  std::string uid;
  // Increases with each write among objects of the same type.
  int64_t resource_version = 0;
  int64_t generation = 0;
  bool terminating = false;
  StringMap labels;
  StringMap annotations;
  ControllerReference controller;
  // metadata.ownerReferences and metadata.finalizers as JSON text. A PUT must
  // include them, or it would remove them.
  std::string preserved_metadata;
  // The keys under which an informer indexes this object. Must be distinct.
  std::vector<std::string> index_keys;
};

using ObjectPointer = std::shared_ptr<const Object>;

// An Object with the other fields that its consumer needs. Informers cache
// these instead of whole objects, to bound memory use.
template <typename Projection>
struct ProjectedObject : Object {
  Projection projection = {};
};

// Requires every element of `objects` to be a T.
template <typename T>
std::vector<std::shared_ptr<const T>> DowncastObjects(
    std::vector<ObjectPointer> objects) {
  std::vector<std::shared_ptr<const T>> typed_objects;
  typed_objects.reserve(objects.size());
  for (ObjectPointer& object : objects)
    typed_objects.push_back(
        std::static_pointer_cast<const T>(std::move(object)));
  return typed_objects;
}

// Populates every field except `index_keys`.
Object ParseObjectMetadata(const Json& json);

// Returns metadata.resourceVersion, or 0 if it is absent or not an integer.
int64_t GetResourceVersion(const Json& json);

// Returns the metadata for an update of `object`: its name, namespace and
// preserved metadata, plus its UID and resourceVersion as preconditions, so the
// write fails if the object has changed since it was observed.
Json MakePreconditionMetadata(const Object& object);

}  // namespace mutant

#endif  // KUBERNETES_API_OBJECT_H_
