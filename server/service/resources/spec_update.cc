#include "server/service/resources/spec_update.h"

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "manifest/json/json.h"
#include "server/planner/resource_body.h"
#include "server/service/write_backend.h"

namespace mutant::service {

absl::Status ApplySpecUpdate(const ServiceContext& context,
                             const Key& requester,
                             const planner::SpecUpdate& spec_update) {
  const Key key = {spec_update.kind, requester.ns, spec_update.name};
  const WriteOptions options = {
      .author = {key == requester
                     ? "mutantd"
                     : absl::StrCat(requester.kind, " ", requester.name)},
      .wait_for_replication = false};
  return CommitChange(
             context, options, key,
             [&](ResourceTransaction& transaction)
                 -> absl::StatusOr<ResourceChange> {
               ASSIGN_OR_RETURN(LoadedResource loaded,
                                transaction.OpenExisting(key, ""));
               Json body = loaded.body;
               // A body imported from the cluster may not have been validated.
               RETURN_IF_ERROR(
                   planner::AdmitBody(GetKind(key), key.name, body));
               const Json original_spec = body["spec"];
               spec_update.mutate_spec(body["spec"]);
               // Copy only the modified fields in normalized form, because git
               // may manage the others.
               Json updated_body = loaded.body;
               for (const auto& field : body["spec"].items()) {
                 if (field.value() != GetValueAt(original_spec, {field.key()}))
                   updated_body["spec"][field.key()] = field.value();
               }
               return transaction.Save(loaded, updated_body,
                                       spec_update.description);
             })
      .status();
}

}  // namespace mutant::service
