// The workloads whose images a KCD updates.

#ifndef SERVER_KINDS_KCD_WORKLOAD_H_
#define SERVER_KINDS_KCD_WORKLOAD_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "manifest/json/json.h"
#include "server/kinds/kcd/spec.h"
#include "server/planner/health.h"
#include "server/planner/plan.h"
#include "server/planner/projection/workload_rollout.h"

namespace mutant::planner::kcd {

struct WorkloadProjection {
  // A Mutation is also selected by its base's labels.
  StringMap base_labels;
  struct Container {
    std::string name;
    std::string image;
    // One of kContainerLists.
    const char* list_name;
  };

  // In the order of the pod template.
  std::vector<Container> containers;
  StringMap pod_labels;
  int64_t replicas = 0;
  WorkloadRollout rollout;
  // For a Mutation without a staged rollout: the health of each unready
  // variant, by label, and whether any variant is Ready.
  std::map<std::string, HealthStatus> unready_variants = {};
  bool has_ready_variant = false;
};
using LiveWorkload = ProjectedObject<WorkloadProjection>;

// A Deployment, StatefulSet, DaemonSet or CronJob, or the base of a Mutation.
class Workload {
 public:
  // Returns the workloads that match `spec.selector`, excluding the Deployments
  // of variants and terminating objects.
  static std::vector<Workload> ListSelected(const Spec& spec,
                                            const ObservedState& observed);

  // Returns KIND/NAME, for example Deployment/web.
  std::string reference() const;
  bool is_deployment() const { return informer_spec_->type == kDeployments; }
  // Returns the image of `container`, or nullopt if there is no such container.
  std::optional<std::string> GetImage(const std::string& container) const;
  int64_t replicas() const;
  const StringMap& pod_labels() const;
  // Returns a Mutation's unready variants as MUTATION/LABEL. Returns none if no
  // variant is Ready, because the cause may then be the base.
  std::vector<std::string> ListUnreadyVariants() const;
  // Returns the progress of a rollout that started at `start_time`,
  // disregarding the variants in `ignored_variants`.
  WorkloadRollout GetRolloutSince(
      absl::Time start_time,
      const std::vector<std::string>& ignored_variants) const;
  // Describes why `rollout` is incomplete, with the most severe pod diagnosis.
  std::string DescribeRollout(const WorkloadRollout& rollout,
                              const ObservedState& observed) const;
  // Requests the pod diagnosis that DescribeRollout reports.
  void RequestPodDiagnosis(Plan& plan) const;

  // Each patches only the fields that it is passed. SetImage also updates every
  // container that has the same image as `container`. `replicas` is valid only
  // for a Deployment.
  void SetImage(const std::string& container, const std::string& image,
                Plan& plan,
                std::optional<int64_t> replicas = std::nullopt) const;
  void Scale(int64_t replicas, Plan& plan) const;
  // For a Mutation, replaces `image` with `previous_image` in the stored spec,
  // which may hold an update that the custom resource does not show yet. Does
  // nothing for other kinds.
  void RevertImage(const std::string& container, const std::string& image,
                   const std::string& previous_image,
                   std::vector<SpecUpdate>& spec_updates) const;

 private:
  Workload(const InformerSpec& informer_spec,
           std::shared_ptr<const LiveWorkload> object)
      : informer_spec_(&informer_spec), object_(std::move(object)) {}
  const WorkloadProjection& projection() const { return object_->projection; }

  const InformerSpec* informer_spec_;
  std::shared_ptr<const LiveWorkload> object_;
};

}  // namespace mutant::planner::kcd

#endif  // SERVER_KINDS_KCD_WORKLOAD_H_
