
#include "server/planner/object_builders.h"

#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "manifest/json/json.h"

namespace mutant::planner {

Json MakeRestrictedPodSpec(Json container, int user_id) {
  container["securityContext"] = {{"allowPrivilegeEscalation", false},
                                  {"capabilities", {{"drop", {"ALL"}}}}};
  // OnRootMismatch: applying fsGroup on every start would widen file modes that
  // a database validates.
  return {{"containers", Json::array({std::move(container)})},
          {"enableServiceLinks", false},
          {"securityContext",
           {{"runAsNonRoot", true},
            {"runAsUser", user_id},
            {"runAsGroup", user_id},
            {"fsGroup", user_id},
            {"fsGroupChangePolicy", "OnRootMismatch"},
            {"seccompProfile", {{"type", "RuntimeDefault"}}}}}};
}

Json MakeVolumeClaim(std::string_view name, std::string_view size) {
  return {{"metadata", {{"name", name}}},
          {"spec",
           {{"accessModes", {"ReadWriteOnce"}},
            {"resources", {{"requests", {{"storage", size}}}}}}}};
}

std::string FormatLabelSelector(const StringMap& labels) {
  return absl::StrJoin(labels, ",", absl::PairFormatter("="));
}

}  // namespace mutant::planner
