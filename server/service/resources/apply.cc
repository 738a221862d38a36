#include "server/service/resources/apply.h"

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "manifest/field_error.h"
#include "manifest/json/json.h"
#include "server/planner/resource_body.h"
#include "server/service/errors.h"
#include "server/service/progress.h"
#include "server/service/write_backend.h"

namespace mutant::service {
namespace {

// Returns `desired` plus the variants, labels and annotations that exist only
// in `stored`, and appends their names to `retained`.
Json RetainOmittedEntries(const planner::Kind& kind, const Json& stored,
                          Json desired, std::vector<std::string>& retained) {
  RetainOmittedVariants(kind, stored, desired, retained);
  for (const std::string entry_type : {"label", "annotation"}) {
    for (const auto& [key, value] :
         GetStringMapAt(stored, {entry_type + "s"})) {
      if (desired[entry_type + "s"].emplace(key, value).second)
        retained.push_back(absl::StrCat(entry_type, " ", key));
    }
  }
  return desired;
}

absl::StatusOr<ResourceChange> ApplyManifest(ResourceTransaction& transaction,
                                             const ApplyItem& item,
                                             bool prune) {
  ASSIGN_OR_RETURN(LoadedResource loaded,
                   transaction.Open(item.key, item.etag));
  std::vector<std::string> retained;
  ASSIGN_OR_RETURN(
      const Json body,
      ComputeAppliedBody(item.ToManifest(), loaded.body, prune, retained));
  transaction.RetryIfRejected(loaded);
  ASSIGN_OR_RETURN(ResourceChange change,
                   transaction.Save(loaded, body, "apply"));
  change.retained = std::move(retained);
  return change;
}

Json ApplyFieldMask(Json stored, const Json& update,
                    const std::vector<std::vector<std::string>>& mask) {
  for (const std::vector<std::string>& path : mask) {
    if (path.size() == 1) {
      SetOrErase(stored, path[0], GetValueAt(update, {path[0]}));
    } else {
      SetOrErase(stored[path[0]], path[1],
                 GetValueAt(update, {path[0], path[1]}));
    }
  }
  return stored;
}

}  // namespace

void RetainOmittedVariants(const planner::Kind& kind, const Json& stored,
                           Json& desired, std::vector<std::string>& retained) {
  const std::string_view field = kind.traits().variants_field;
  const Json::array_t& stored_variants = GetListAt(stored, {"spec", field});
  if (stored_variants.empty()) return;
  const std::set<std::string> labels =
      kind.ListVariantLabels(GetValueAt(desired, {"spec"}));
  for (const Json& variant : stored_variants) {
    const std::string& label = GetStringAt(variant, {"label"});
    if (label.empty() || labels.contains(label)) continue;
    desired["spec"][field].push_back(variant);
    retained.push_back("variant " + label);
  }
}

absl::StatusOr<Json> ComputeAppliedBody(
    const planner::AdmittedManifest& manifest, const Json& stored, bool prune,
    std::vector<std::string>& retained) {
  if (stored.is_null()) RETURN_IF_ERROR(manifest.creation_error);
  if (prune || stored.is_null()) return manifest.body;
  Json body =
      RetainOmittedEntries(*manifest.kind, stored, manifest.body, retained);
  if (!retained.empty())
    RETURN_IF_ERROR(planner::AdmitBody(*manifest.kind, manifest.name, body));
  return body;
}

absl::StatusOr<std::vector<ResourceChange>> ApplyManifests(
    const ServiceContext& context, const WriteOptions& options,
    const std::vector<ApplyItem>& items, bool prune) {
  std::set<Key> keys;
  for (const ApplyItem& item : items) {
    if (!keys.insert(item.key).second) {
      return InDocument(
          FieldError("metadata.name", absl::StrCat(item.key,
                                                   " appears more than once in "
                                                   "the request")),
          static_cast<int>(keys.size()));
    }
  }
  return CommitChanges(context, options,
                       [&](ResourceTransaction& transaction)
                           -> absl::StatusOr<std::vector<ResourceChange>> {
                         std::vector<ResourceChange> changes;
                         for (const ApplyItem& item : items) {
                           absl::StatusOr<ResourceChange> change =
                               ApplyManifest(transaction, item, prune);
                           if (!change.ok())
                             return InDocument(
                                 change.status(),
                                 static_cast<int>(changes.size()));
                           changes.push_back(*std::move(change));
                         }
                         return changes;
                       });
}

absl::StatusOr<ResourceChange> CreateResource(
    const ServiceContext& context, const WriteOptions& options,
    const planner::AdmittedManifest& manifest) {
  const Key key = {manifest.kind->name(), manifest.ns, manifest.name};
  return CommitChange(
      context, options, key,
      [&](ResourceTransaction& transaction) -> absl::StatusOr<ResourceChange> {
        ASSIGN_OR_RETURN(LoadedResource loaded, transaction.Open(key, ""));
        if (loaded.exists())
          return MakeResourceExistsError(loaded.resource.key);
        RETURN_IF_ERROR(manifest.creation_error);
        return transaction.SaveWithManifest(loaded, manifest.body, "create");
      });
}

absl::StatusOr<ResourceChange> UpdateResource(
    const ServiceContext& context, const WriteOptions& options, const Key& key,
    std::string_view etag, const Json& body,
    const std::vector<std::vector<std::string>>& mask) {
  const planner::Kind& kind = GetKind(key);
  return CommitChange(
      context, options, key,
      [&](ResourceTransaction& transaction) -> absl::StatusOr<ResourceChange> {
        ASSIGN_OR_RETURN(LoadedResource loaded,
                         transaction.OpenExisting(key, etag));
        Json updated;
        if (mask.empty()) {
          std::vector<std::string> retained;
          updated = body;
          for (const auto& field : GetValueAt(loaded.body, {"spec"}).items())
            updated["spec"].emplace(field.key(), field.value());
          updated = RetainOmittedEntries(kind, loaded.body, std::move(updated),
                                         retained);
        } else {
          updated = ApplyFieldMask(loaded.body, body, mask);
        }
        RETURN_IF_ERROR(planner::AdmitBody(kind, key.name, updated));
        return transaction.SaveWithManifest(loaded, updated, "update");
      });
}

absl::StatusOr<ResourceChange> DeleteResource(const ServiceContext& context,
                                              const WriteOptions& options,
                                              const Key& key,
                                              std::string_view etag,
                                              bool orphan) {
  return CommitChange(
      context, options, key,
      [&](ResourceTransaction& transaction) -> absl::StatusOr<ResourceChange> {
        ASSIGN_OR_RETURN(LoadedResource loaded,
                         transaction.OpenExisting(key, etag));
        return transaction.Delete(loaded, orphan);
      });
}

}  // namespace mutant::service
