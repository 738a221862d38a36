#include "server/kinds/unlock_node/kind.h"

#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "base/status_macros.h"
#include "deploy/crds.h"
#include "server/kinds/unlock_node/rotation_planner.h"
#include "server/kinds/unlock_node/rotation_state.h"
#include "server/kinds/unlock_node/spec.h"

namespace mutant::planner::unlock_node {
namespace {

class UnlockNode : public Kind {
 public:
  UnlockNode()
      : Kind(crds::unlocknodes, {.keys_secret_suffix = kRotatorSuffix}) {}

  absl::Status Validate(std::string_view name,
                        const Field& spec) const override {
    RETURN_IF_ERROR(CheckNameLength(name, 253 - kUnlockerSuffix.size()));
    return ParseSpec(name, spec).status();
  }

  void Normalize(Json& spec) const override { RemoveNullFields(spec); }

  absl::StatusOr<Plan> MakePlan(const ParentResource& parent,
                                const ObservedState& observed,
                                absl::Time now) const override {
    ASSIGN_OR_RETURN(Spec spec,
                     ParseSpec(parent.name, Field(parent.spec, "spec")));
    if (observed.preview) return Plan();
    return PlanRotations(parent, std::move(spec), observed, now);
  }
};

}  // namespace

const Kind& GetUnlockNodeKind() {
  static const absl::NoDestructor<UnlockNode> kKind;
  return *kKind;
}

}  // namespace mutant::planner::unlock_node
