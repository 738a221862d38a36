#include "server/api/grpc/diff_conversion.h"

#include <vector>

namespace mutant::api {
namespace {

void AddFieldChanges(
    const std::vector<FieldChange>& changes,
    google::protobuf::RepeatedPtrField<v1::FieldChange>& messages) {
  for (const FieldChange& change : changes) {
    v1::FieldChange& message = *messages.Add();
    message.set_field(change.field);
    message.set_before(change.before);
    message.set_after(change.after);
  }
}

}  // namespace

void ToProto(const service::ResourceDiff& diff, v1::ResourceDiff& message) {
  SetKeyFields(diff.key, message);
  message.set_outcome(static_cast<v1::Outcome>(diff.outcome));
  AddFieldChanges(diff.changes, *message.mutable_changes());
  message.mutable_kept()->Assign(diff.retained.begin(), diff.retained.end());
  message.set_refusal(diff.render_error);
  message.set_checked(diff.compared_with_cluster);
  for (const auto& [child_diff, names] : diff.child_diffs) {
    v1::ChildDiff& child = *message.add_children();
    child.set_kind(child_diff.kind);
    child.mutable_names()->Assign(names.begin(), names.end());
    child.set_outcome(static_cast<v1::Outcome>(child_diff.outcome));
    child.set_restarts(child_diff.restarts_pods);
    child.set_refusal(child_diff.rejection_message);
    AddFieldChanges(child_diff.changes, *child.mutable_changes());
  }
}

}  // namespace mutant::api
