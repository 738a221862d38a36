// The desired state of one child object.

#ifndef SERVER_PLANNER_CHILD_H_
#define SERVER_PLANNER_CHILD_H_

#include <functional>
#include <string>

#include "absl/strings/str_cat.h"
#include "kubernetes/api/object.h"
#include "manifest/json/json.h"

namespace mutant::planner {

// Identifies an object in the parent resource's namespace.
struct ChildId {
  ApiType type;
  std::string name;

  friend auto operator<=>(const ChildId&, const ChildId&) = default;
  template <typename Sink>
  friend void AbslStringify(Sink& sink, const ChildId& id) {
    sink.Append(absl::StrCat(id.type.kind, " ", id.name));
  }
};

struct Child {
  enum ManagementPolicy {
    // Created, updated, and corrected when it drifts.
    kManaged,
    // Created if missing and never updated, because its content is generated.
    kCreateOnly,
    // Neither written nor pruned.
    kRetain,
  };

  ChildId id;
  ManagementPolicy management_policy = kManaged;
  // Equal digests must imply equal render() results. Only children that need a
  // write are rendered, so editing one variant renders one Deployment.
  std::string digest = {};
  // Returns the desired object, without its owner reference.
  std::function<Json()> render = {};
};

// The failure of the most recent attempt to write a child.
struct ApplyError {
  enum Cause {
    // The API server or an admission policy rejected it as invalid.
    kRejected,
    // An object that the parent does not control has the same name.
    kOwnershipConflict,
    // Another writer repeatedly reverts mutantd's writes.
    kRepeatedDrift,
    // Any error that a retry may resolve.
    kTransient,
  };

  Cause cause;
  // ChildSyncState::digest of the failed write.
  std::string digest;
  std::string message;
};

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_CHILD_H_
