#include "server/service/resources/describe.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "manifest/json/json.h"
#include "server/service/git_ownership.h"

namespace mutant::service {

std::vector<std::string> CollectDescribeNotes(const ServiceContext& context,
                                              const ResourceView& view) {
  std::vector<std::string> notes;
  const Json& metadata = GetValueAt(view.manifest, {"metadata"});
  if (const std::string_view marker =
          FindGitOpsMarker(metadata, context.git_tracking_label);
      !marker.empty() && !view.resource.sync_cursor.cr_uid.empty()) {
    notes.push_back(absl::StrCat("git manages ",
                                 HasRuntimeVariants(metadata)
                                     ? "all fields except the variants"
                                     : "this resource",
                                 " (marked by ", marker, ")"));
  }

  const Key& key = view.resource.key;
  const StringMap labels =
      GetKind(key).GetSharedPodLabels(GetValueAt(view.manifest, {"spec"}));
  if (context.cluster == nullptr || labels.empty() ||
      view.progress.reason == sync_error_reason::kUnreachable)
    return notes;
  const absl::StatusOr<int64_t> list_result =
      context.cluster->List({kServices, key.ns}, [&](const Json& service) {
        const StringMap selector =
            GetStringMapAt(service, {"spec", "selector"});
        if (!selector.empty() && std::ranges::includes(labels, selector)) {
          notes.push_back(absl::StrCat(
              "Service ", GetStringAt(service, {"metadata", "name"}),
              " selects the base's pods, so it sends "
              "traffic to every variant"));
        }
      });
  if (!list_result.ok())
    notes.push_back(
        absl::StrCat("cannot list Services: ", list_result.status().message()));
  return notes;
}

}  // namespace mutant::service
