#ifndef SERVER_KINDS_MUTATION_RENDER_SCHEDULING_H_
#define SERVER_KINDS_MUTATION_RENDER_SCHEDULING_H_

#include <string_view>

#include "manifest/json/json.h"

namespace mutant::planner::mutation {

// Makes each pod affinity, pod anti-affinity and topology spread rule of
// `pod_spec` that selects pods with `base_labels` select only the pods with
// `variant_labels`. With `isolate`, the variant's pods lack some of
// `base_labels`, so the selector is replaced instead of narrowed.
//
// An affinity to other workloads is kept: one that lists their labels too, or
// that matches `shared_labels`, which are those outside the base's selector.
void RetargetSchedulingRules(Json& pod_spec, std::string_view ns,
                             const StringMap& base_labels,
                             const StringMap& shared_labels,
                             const StringMap& variant_labels, bool isolate);

}  // namespace mutant::planner::mutation

#endif  // SERVER_KINDS_MUTATION_RENDER_SCHEDULING_H_
