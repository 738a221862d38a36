#ifndef SERVER_PLANNER_CHILD_OBJECT_H_
#define SERVER_PLANNER_CHILD_OBJECT_H_

#include <string>

#include "kubernetes/api/object.h"
#include "manifest/json/json.h"
#include "server/planner/observed_state.h"

namespace mutant::planner {

// Returns AppliedState::pod_template_digest for a rendered workload.
std::string ComputePodTemplateDigest(const Json& workload);

// Returns the object to POST or PUT for `child`: child.render() with an owner
// reference to `cr` and, for kManaged, the AppliedState annotation.
//
// mutantd owns the whole spec, so the rendered spec replaces the live one.
// Fields that other writers own are preserved from the live object: `replicas`
// if `autoscaled`, and the labels, annotations, finalizers and owner references
// that mutantd did not set.
Json BuildChildObject(const Child& child, const ChildSyncState& sync_state,
                      bool autoscaled, const ApiType& cr_type,
                      const Object& cr);

// Whether `before` and `after` differ in spec, labels or any annotation other
// than kAppliedAnnotation.
bool HasContentChanged(const LiveChild& before, const LiveChild& after);

}  // namespace mutant::planner

#endif  // SERVER_PLANNER_CHILD_OBJECT_H_
