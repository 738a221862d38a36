#include "server/controller/status/pod_inspector.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "base/status_macros.h"
#include "kubernetes/api/object.h"
#include "server/planner/projection/workload_rollout.h"

namespace mutant::controller {
namespace {

using PodsByRevision = std::map<std::string, planner::RevisionPods>;

// Adds the Pods that match `selector` to `pods_by_revision`.
absl::Status ListPodsByRevision(const ReconcileContext& context,
                                const std::string& selector,
                                PodsByRevision& pods_by_revision) {
  std::map<std::string, planner::RevisionPods> pods_by_replica_set_uid;
  std::set<std::string> template_hashes;
  const auto add_pod = [&](const Json& json) {
    const Object pod = ParseObjectMetadata(json);
    const ControllerReference& owner = pod.controller;
    if (owner.kind == kReplicaSets.kind) {
      pods_by_replica_set_uid[owner.uid].AddPod(json);
      template_hashes.emplace(GetValueOrEmpty(pod.labels, "pod-template-hash"));
      return;
    }
    const std::string_view revision =
        GetValueOrEmpty(pod.labels, owner.kind == kDaemonSets.kind
                                        ? "pod-template-generation"
                                        : "controller-revision-hash");
    pods_by_revision[planner::MakeRevisionKey(owner.kind, owner.name, revision)]
        .AddPod(json);
  };
  RETURN_IF_ERROR(context.client()
                      .List({kPods, context.key.ns, selector}, add_pod)
                      .status());
  if (template_hashes.empty()) return absl::OkStatus();

  // Only its ReplicaSet says which revision of a Deployment a Pod belongs to.
  const auto add_replica_set = [&](const Json& json) {
    const Object replica_set = ParseObjectMetadata(json);
    const ControllerReference& owner = replica_set.controller;
    pods_by_revision[planner::MakeRevisionKey(
        owner.kind, owner.name,
        GetValueOrEmpty(replica_set.annotations,
                        planner::kDeploymentRevisionAnnotation))] =
        std::move(pods_by_replica_set_uid[replica_set.uid]);
  };
  return context.client()
      .List({kReplicaSets, context.key.ns,
             absl::StrCat(selector, ",pod-template-hash in (",
                          absl::StrJoin(template_hashes, ","), ")")},
            add_replica_set)
      .status();
}

}  // namespace

bool PodInspector::InspectPods(ReconcileContext& context,
                               const planner::Plan& plan,
                               bool skip_initial_delay) {
  if (plan.pod_selectors.empty()) {
    *this = {};
    return false;
  }
  const auto get_next_list_time = [&] {
    if (!plan.pod_list_deadline.has_value()) return backoff_end_time_;
    // The interval grows with the fleet, so that listing takes a tenth of the
    // time at most.
    const absl::Time time =
        attempt_time_ + std::max(absl::Seconds(2), 10 * attempt_duration_);
    return *plan.pod_list_deadline > attempt_time_
               ? std::min(time, *plan.pod_list_deadline)
               : time;
  };
  if (backoff_end_time_ == absl::InfiniteFuture())
    backoff_end_time_ = context.Now() + backoff_.GetNextDelay();
  if (context.Now() < get_next_list_time() &&
      (attempt_time_ != absl::InfinitePast() || !skip_initial_delay)) {
    context.RequeueAt(get_next_list_time());
    return false;
  }

  attempt_time_ = context.Now();
  PodsByRevision pods_by_revision;
  absl::Status status;
  for (const std::string& selector : plan.pod_selectors) {
    if (status.ok())
      status = ListPodsByRevision(context, selector, pods_by_revision);
  }
  attempt_duration_ = context.Now() - attempt_time_;
  backoff_end_time_ = context.Now() + backoff_.GetNextDelay();
  context.RequeueAt(get_next_list_time());
  list_error_ = status.message();
  if (status.ok()) {
    pods_by_revision_ = std::move(pods_by_revision);
    list_time_ = attempt_time_;
  } else {
    LogWarning("cannot list pods", {{"resource", absl::StrCat(context.key)},
                                    {"error", list_error_}});
  }
  return true;
}

void PodInspector::FillObservedState(planner::ObservedState& observed) const {
  observed.pods_by_revision = pods_by_revision_;
  observed.pod_list_time = list_time_;
  observed.pod_list_error = list_error_;
}

}  // namespace mutant::controller
