#include "server/service/resources/history.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "manifest/field_error.h"
#include "manifest/json/difference.h"
#include "manifest/json/json.h"
#include "server/planner/resource_body.h"
#include "server/service/errors.h"
#include "server/service/resources/apply.h"
#include "server/service/revisions.h"
#include "server/service/write_backend.h"

namespace mutant::service {
namespace {

constexpr size_t kMaxSummarizedChanges = 3;

std::string SummarizeChanges(const std::vector<FieldChange>& changes) {
  std::vector<std::string> parts;
  for (const FieldChange& change : std::span(changes).first(
           std::min(changes.size(), kMaxSummarizedChanges))) {
    const std::string_view field = absl::StripPrefix(
        absl::StripPrefix(change.field, "spec.deployment.spec.template."),
        "spec.");
    const bool is_composite =
        change.after.starts_with('{') || change.after.starts_with('[');
    if (change.after.empty()) {
      parts.push_back(absl::StrCat("-", field));
    } else if (is_composite) {
      parts.push_back(absl::StrCat(change.before.empty() ? "+" : "", field));
    } else {
      parts.push_back(
          absl::StrCat(field, "=", TruncateString(change.after, 80)));
    }
  }
  if (changes.size() > kMaxSummarizedChanges)
    parts.push_back(
        absl::StrCat("and ", changes.size() - kMaxSummarizedChanges, " more"));
  return absl::StrJoin(parts, ", ");
}

// Whether `revision` is eligible for a rollback that specifies no revision.
bool IsDefaultRollbackTarget(const storage::Revision& revision,
                             const LoadedResource& loaded) {
  if (revision.action == kDeleteAction) return false;
  if (!loaded.exists()) return true;
  const Json body = ParseJsonOrNull(revision.body);
  return GetBase(loaded.resource.key, body) !=
             GetBase(loaded.resource.key, loaded.body) &&
         !HasBaseFailed(loaded.resource, body);
}

absl::StatusOr<storage::Revision> FindRollbackRevision(
    ResourceTransaction& transaction, const LoadedResource& loaded,
    int64_t number) {
  const Key& key = loaded.resource.key;
  const planner::Kind& kind = GetKind(key);
  std::optional<storage::Revision> target_revision;
  bool has_history = false;
  RETURN_IF_ERROR(transaction.Read([&](const storage::Snapshot& snapshot) {
    snapshot.ScanRevisions(key, std::numeric_limits<int64_t>::max(),
                           [&](storage::Revision revision) {
                             has_history = true;
                             const bool is_target =
                                 number > 0 ? revision.number == number
                                            : IsDefaultRollbackTarget(revision,
                                                                      loaded);
                             if (is_target)
                               target_revision = std::move(revision);
                             return !is_target;
                           });
  }));
  if (target_revision.has_value()) return *std::move(target_revision);
  if (!has_history) return MakeResourceNotFoundError(key);
  if (number > 0)
    return FieldError(
        "revision",
        absl::StrCat("the history of ", key, " has no revision ", number),
        absl::StatusCode::kNotFound);
  return absl::FailedPreconditionError(
      absl::StrCat("the history of ", key, " contains no other ",
                   kind.traits().base_field.empty() ? "spec" : "base",
                   ", except any that failed or was rolled back from; specify "
                   "a revision with --to"));
}

absl::Status CheckKeepsGeneratedVariants(const planner::Kind& kind,
                                         const Json& current_body,
                                         const Json& restored_body) {
  std::set<std::string> labels =
      kind.ListVariantLabels(GetValueAt(current_body, {"spec"}));
  for (const std::string& label :
       kind.ListVariantLabels(GetValueAt(restored_body, {"spec"})))
    labels.erase(label);
  if (labels.empty()) return absl::OkStatus();
  return FieldError(
      "prune",
      absl::StrCat(
          "restoring that revision's spec.matrix would delete the variants ",
          TruncateString(absl::StrJoin(labels, ", "), 1000),
          "; set --prune if that is intended"),
      absl::StatusCode::kFailedPrecondition);
}

}  // namespace

absl::StatusOr<std::vector<HistoryEntry>> ListHistory(
    const ServiceContext& context, const Key& key) {
  context.write_backend.WaitForReplication(context, key);
  std::vector<HistoryEntry> history;
  Json newer_body;
  RETURN_IF_ERROR(context.store.Read([&](const storage::Snapshot& snapshot) {
    snapshot.ScanRevisions(
        key, std::numeric_limits<int64_t>::max(),
        [&](storage::Revision revision) {
          Json body = ParseJsonOrNull(std::exchange(revision.body, ""));
          if (!history.empty()) {
            history.back().base_changed =
                GetBase(key, body) != GetBase(key, newer_body);
            history.back().summary =
                SummarizeChanges(ComputeFieldChanges(body, newer_body));
          }
          history.push_back({std::move(revision), /*base_changed=*/true});
          newer_body = std::move(body);
          return true;
        });
  }));
  if (history.empty()) return MakeResourceNotFoundError(key);
  return history;
}

StringMap FindRemovalAuthors(const ServiceContext& context, const Key& key,
                             std::set<std::string> labels) {
  StringMap authors;
  std::string newer_author;
  const auto visit = [&](const storage::Revision& revision) {
    const std::set<std::string> present_labels = GetKind(key).ListVariantLabels(
        GetValueAt(ParseJsonOrNull(revision.body), {"spec"}));
    std::erase_if(labels, [&](const std::string& label) {
      return !newer_author.empty() && present_labels.contains(label) &&
             authors.emplace(label, newer_author).second;
    });
    newer_author = revision.author;
    return !labels.empty();
  };
  context.store
      .Read([&](const storage::Snapshot& snapshot) {
        snapshot.ScanRevisions(key, std::numeric_limits<int64_t>::max(), visit);
      })
      .IgnoreError();
  return authors;
}

absl::StatusOr<ResourceChange> RollBackResource(const ServiceContext& context,
                                                const WriteOptions& options,
                                                const Key& key,
                                                std::string_view etag,
                                                const RollbackTarget& target) {
  if (target.revision < 0)
    return FieldError("revision", absl::StrCat("must not be negative, got ",
                                               target.revision));
  const planner::Kind& kind = GetKind(key);
  return CommitChange(
      context, options, key,
      [&](ResourceTransaction& transaction) -> absl::StatusOr<ResourceChange> {
        ASSIGN_OR_RETURN(LoadedResource loaded, transaction.Open(key, etag));
        ASSIGN_OR_RETURN(
            const storage::Revision target_revision,
            FindRollbackRevision(transaction, loaded, target.revision));
        Json body = ParseJsonOrNull(target_revision.body);
        if (loaded.exists() && !target.restore_all) {
          const Json base = GetBase(key, body);
          body = loaded.body;
          const std::string_view field = kind.traits().base_field;
          (field.empty() ? body["spec"] : body["spec"][field]) = base;
        }
        std::vector<std::string> retained;
        if (!target.prune) {
          RetainOmittedVariants(kind, loaded.body, body, retained);
          RETURN_IF_ERROR(CheckKeepsGeneratedVariants(kind, loaded.body, body));
        }
        RETURN_IF_ERROR(planner::AdmitBody(kind, key.name, body));
        ASSIGN_OR_RETURN(
            ResourceChange change,
            transaction.Save(
                loaded, body,
                absl::StrCat(kRollbackActionPrefix, target_revision.number)));
        change.detail = target_revision.number;
        change.retained = std::move(retained);
        return change;
      });
}

}  // namespace mutant::service
