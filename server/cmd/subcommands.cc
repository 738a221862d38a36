#include "server/cmd/subcommands.h"

#include <deque>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/json/json.h"
#include "manifest/yaml/reader.h"
#include "manifest/yaml/writer.h"
#include "server/kinds/kind_registry.h"
#include "server/planner/resource_body.h"
#include "storage/backup.h"

namespace mutant {
namespace {

// Appends the managed children of `manifest`. `parent` must outlive them.
absl::Status PlanChildren(const Json& manifest, const std::string& ns,
                          planner::ParentResource& parent,
                          std::vector<planner::Child>& children) {
  ASSIGN_OR_RETURN(planner::AdmittedManifest admitted,
                   planner::AdmitManifest(manifest, ns));
  RETURN_IF_ERROR(admitted.creation_error);
  const std::string serialized_body = PrintJson(admitted.body);
  RETURN_IF_ERROR(planner::CheckBodyLimits(admitted.body, serialized_body));
  RETURN_IF_ERROR(planner::CheckStoredSize(serialized_body));
  parent = {admitted.ns, admitted.name, std::move(admitted.body["spec"])};
  ASSIGN_OR_RETURN(
      planner::Plan plan,
      admitted.kind->MakePlan(parent, {.preview = true}, absl::Now()));
  if (IsRejected(plan.health_status.health))
    return absl::InvalidArgumentError(plan.health_status.message);
  for (planner::Child& child : plan.children) {
    if (child.management_policy == planner::Child::kManaged)
      children.push_back(std::move(child));
  }
  return absl::OkStatus();
}

}  // namespace

void PrintCrds() {
  for (const planner::Kind* kind : planner::GetAllKinds())
    std::cout << "---\n" << kind->crd();
}

absl::Status PrintChildren(const std::vector<std::string>& paths,
                           const std::string& ns, bool as_json) {
  ASSIGN_OR_RETURN(const std::vector<Document> documents,
                   ReadDocumentsFromPaths(paths));
  std::deque<planner::ParentResource> parents;
  std::vector<planner::Child> children;
  for (const Document& document : documents) {
    const absl::Status status =
        PlanChildren(document.value, ns, parents.emplace_back(), children);
    if (!status.ok()) return document.PrependSourceLocation(status);
  }

  // Render one child at a time, because the total output can be a thousand
  // times the size of the input.
  if (as_json)
    std::cout << R"({"apiVersion": "v1", "kind": "List", "items": [)" << "\n";
  for (const planner::Child& child : children) {
    if (&child != children.data()) std::cout << (as_json ? "," : "---\n");
    std::cout << (as_json ? PrintIndentedJson(child.render())
                          : PrintYaml(child.render()));
  }
  if (as_json) std::cout << "]}\n";
  return absl::OkStatus();
}

absl::Status RestoreStore(const std::string& backup_path,
                          const std::string& data_directory) {
  ASSIGN_OR_RETURN(const std::string previous_store_path,
                   storage::RestoreBackup(backup_path, data_directory));
  std::cout << ReplaceControlCharacters(absl::StrCat(
                   "restored ", backup_path, " into ", data_directory,
                   previous_store_path.empty()
                       ? ""
                       : "; the previous store was moved to ",
                   previous_store_path))
            << "\n";
  return absl::OkStatus();
}

}  // namespace mutant
