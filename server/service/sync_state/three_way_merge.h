#ifndef SERVER_SERVICE_SYNC_STATE_THREE_WAY_MERGE_H_
#define SERVER_SERVICE_SYNC_STATE_THREE_WAY_MERGE_H_

#include <string>
#include <string_view>
#include <vector>

#include "manifest/json/json.h"
#include "server/planner/kind.h"

namespace mutant::service {

struct MergeResult {
  Json body;
  // The fields that both sides changed to different values.
  std::vector<std::string> conflicts;
};

// Three-way merge of the stored body (`local`) and the custom resource's body
// (`remote`). `base` is null if they have no common ancestor.
//
// Maps merge by key, and lists by `label` or `name` where that is unique. On a
// conflict `local` takes precedence, unless git manages the field. Removal of a
// list entry takes precedence over an edit to it.
MergeResult MergeBodies(const planner::Kind& kind, const Json& base,
                        const Json& local, const Json& remote,
                        std::string_view git_tracking_label = "");

}  // namespace mutant::service

#endif  // SERVER_SERVICE_SYNC_STATE_THREE_WAY_MERGE_H_
