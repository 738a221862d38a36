// Routes the Services of a blue-green rollout by patching their selectors.

#ifndef SERVER_KINDS_KCD_TRAFFIC_ROUTER_H_
#define SERVER_KINDS_KCD_TRAFFIC_ROUTER_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "manifest/json/json.h"
#include "server/kinds/kcd/workload.h"

namespace mutant::planner::kcd {

struct ServiceProjection {
  StringMap selector;
};
using LiveService = ProjectedObject<ServiceProjection>;
using LiveServicePointer = std::shared_ptr<const LiveService>;

class TrafficRouter {
 public:
  // FAILED_PRECONDITION: a Service that `spec` names does not exist.
  static absl::StatusOr<TrafficRouter> Create(const BlueGreenSpec& spec,
                                              const ObservedState& observed);

  // Returns the index in `workloads` of the one that receives traffic.
  // FAILED_PRECONDITION: `workloads` are not exactly two Deployments, the live
  // Service selects both or neither, or `labelNames` does not distinguish them.
  absl::StatusOr<size_t> FindLiveIndex(
      const std::vector<Workload>& workloads) const;

  bool IsLive(const Workload& workload) const {
    return SelectsWorkload(*live_service_, workload);
  }

  // Each returns true if the Service already has the selector for `workload`,
  // or is not configured. Otherwise it adds a patch to `plan`.
  bool RouteVerificationTraffic(const Workload& workload, Plan& plan) const {
    return verification_service_ == nullptr ||
           RouteService(verification_service_, workload, plan);
  }
  bool RouteLiveTraffic(const Workload& workload, Plan& plan) const {
    return RouteService(live_service_, workload, plan);
  }

 private:
  static bool SelectsWorkload(const LiveService& service,
                              const Workload& workload);
  StringMap ComputeSelector(const LiveService& service,
                            const Workload& workload) const;
  bool RouteService(const LiveServicePointer& service, const Workload& workload,
                    Plan& plan) const;

  std::vector<std::string> label_names_;
  LiveServicePointer live_service_;
  LiveServicePointer verification_service_;
};

}  // namespace mutant::planner::kcd

#endif  // SERVER_KINDS_KCD_TRAFFIC_ROUTER_H_
