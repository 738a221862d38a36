// Computes the changes that applying a manifest would make, without writing.

#ifndef SERVER_SERVICE_DIFF_DIFF_H_
#define SERVER_SERVICE_DIFF_DIFF_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "manifest/json/difference.h"
#include "server/kinds/kind_registry.h"
#include "server/service/resource_transaction.h"

namespace mutant::service {

// The predicted change to one child object.
struct ChildDiff {
  std::string kind;
  ResourceChange::Outcome outcome = ResourceChange::kUnchanged;
  // Whether the child's pods would be replaced.
  bool restarts_pods = false;
  std::vector<FieldChange> changes = {};
  // The API server's error message, if the dry run was rejected.
  std::string rejection_message = {};

  friend auto operator<=>(const ChildDiff&, const ChildDiff&) = default;
};

struct ResourceDiff {
  Key key;
  ResourceChange::Outcome outcome = ResourceChange::kUnchanged;
  // Changes to the resource's labels, annotations and spec.
  std::vector<FieldChange> changes = {};
  std::vector<std::string> retained = {};
  // Maps each distinct diff to the sorted names of the children that have it.
  std::map<ChildDiff, std::vector<std::string>> child_diffs = {};
  // The error message, if planning or rendering a variant failed.
  std::string render_error = {};
  // True if the children were compared with the live objects through dry runs.
  // In offline mode they are compared with those of the stored revision.
  bool compared_with_cluster = false;
};

absl::StatusOr<ResourceDiff> DiffManifest(
    const ServiceContext& context, const planner::AdmittedManifest& manifest,
    bool prune);

// Returns what the validate_only write `change` would do. Compares with the
// stored revision if `use_cluster` is false or the cluster cannot be read.
absl::StatusOr<ResourceDiff> DiffDryRun(const ServiceContext& context,
                                        const ResourceChange& change,
                                        bool use_cluster);

}  // namespace mutant::service

#endif  // SERVER_SERVICE_DIFF_DIFF_H_
