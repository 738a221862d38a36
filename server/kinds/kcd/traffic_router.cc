
#include "server/kinds/kcd/traffic_router.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "manifest/json/json.h"

namespace mutant::planner::kcd {
namespace {

LiveService ProjectService(const Json& json) {
  return {ProjectPatchTarget(json),
          {GetStringMapAt(json, {"spec", "selector"})}};
}
constexpr auto kServiceInformer = MakeInformerSpec<ProjectService>(kServices);

bool MatchesPodLabels(const StringMap& selector, const Workload& workload) {
  return !selector.empty() &&
         std::ranges::includes(workload.pod_labels(), selector);
}

}  // namespace

absl::StatusOr<TrafficRouter> TrafficRouter::Create(
    const BlueGreenSpec& spec, const ObservedState& observed) {
  TrafficRouter router;
  router.label_names_ = spec.label_names;
  for (const auto& [service, name] :
       {std::pair{&router.live_service_, spec.service_name},
        {&router.verification_service_, spec.verification_service_name}}) {
    *service = observed.GetObject(kServiceInformer, name);
    if (*service == nullptr && !name.empty())
      return absl::FailedPreconditionError(
          absl::StrCat("Service ", QuoteString(name), " does not exist"));
  }
  return router;
}

bool TrafficRouter::SelectsWorkload(const LiveService& service,
                                    const Workload& workload) {
  return MatchesPodLabels(service.projection.selector, workload);
}

StringMap TrafficRouter::ComputeSelector(const LiveService& service,
                                         const Workload& workload) const {
  StringMap selector = service.projection.selector;
  for (const std::string& name : label_names_)
    selector[name] = GetValueOrEmpty(workload.pod_labels(), name);
  return selector;
}

absl::StatusOr<size_t> TrafficRouter::FindLiveIndex(
    const std::vector<Workload>& workloads) const {
  if (workloads.size() != 2 ||
      !std::ranges::all_of(workloads, &Workload::is_deployment)) {
    const auto format_reference = [](std::string* out,
                                     const Workload& workload) {
      out->append(workload.reference());
    };
    return absl::FailedPreconditionError(absl::StrCat(
        "blue-green requires exactly two Deployments, but spec.selector "
        "matches ",
        TruncateString(absl::StrJoin(workloads, ", ", format_reference), 500)));
  }
  if (IsLive(workloads[0]) == IsLive(workloads[1])) {
    return absl::FailedPreconditionError(
        absl::StrCat("Service ", live_service_->name,
                     " must select exactly one of the two Deployments, but "
                     "selects ",
                     IsLive(workloads[0]) ? "both" : "neither"));
  }
  for (const LiveServicePointer& service :
       {live_service_, verification_service_}) {
    for (size_t i = 0; i < 2 && service != nullptr; ++i) {
      const StringMap selector = ComputeSelector(*service, workloads[i]);
      if (!MatchesPodLabels(selector, workloads[i]) ||
          MatchesPodLabels(selector, workloads[1 - i])) {
        return absl::FailedPreconditionError(absl::StrCat(
            "switching the labels ", absl::StrJoin(label_names_, ", "),
            " would not make Service ", service->name, " select only ",
            workloads[i].reference(),
            "; check spec.strategy.blueGreen.labelNames"));
      }
    }
  }
  return IsLive(workloads[0]) ? 0 : 1;
}

bool TrafficRouter::RouteService(const LiveServicePointer& service,
                                 const Workload& workload, Plan& plan) const {
  const StringMap selector = ComputeSelector(*service, workload);
  if (selector == service->projection.selector) return true;
  plan.patches.push_back({absl::StrCat("route Service ", service->name, " to ",
                                       workload.reference()),
                          &kServiceInformer, service, [selector] {
                            return Json{{"spec", {{"selector", selector}}}};
                          }});
  return false;
}

}  // namespace mutant::planner::kcd
