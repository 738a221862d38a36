#include "server/service/watch/wait_for_change.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "manifest/field_error.h"
#include "server/service/progress.h"

namespace mutant::service {
namespace {

// Returns nullopt if the written resource or variant has since been deleted.
std::optional<Progress> ReadChangeProgress(const ServiceContext& context,
                                           const storage::Snapshot& snapshot,
                                           const ResourceChange& change,
                                           std::string_view label,
                                           storage::Resource& resource) {
  resource = snapshot.GetIncludingDeleted(change.key)
                 .value_or(storage::Resource{change.key});
  if (change.outcome == ResourceChange::kDeleted && label.empty()) {
    const std::vector<storage::PendingDeletion> deletions =
        snapshot.ListPendingDeletions(change.key);
    const bool pending = std::ranges::any_of(
        deletions, [&](const storage::PendingDeletion& deletion) {
          return deletion.incarnation == change.incarnation &&
                 !deletion.cr_uid.empty();
        });
    if (pending)
      return GetSyncErrorProgress(context, resource).value_or(Progress());
    return Progress{Progress::kReady, "Deleted", "deleted", true};
  }
  if (resource.deleted || resource.latest.incarnation != change.incarnation)
    return std::nullopt;
  Progress progress =
      ComputeProgress(context, resource, change.revision, label);
  if (progress.reason == kVariantRemovedReason && !change.detail.is_null())
    return std::nullopt;
  return progress;
}

}  // namespace

absl::StatusOr<storage::Resource> WaitForChange(
    const ServiceContext& context, ResourceChange& change,
    std::string_view label, WaitCondition condition,
    const CallContext& call_context) {
  const auto make_error = [&](absl::StatusCode code, std::string_view cause) {
    const std::string message_prefix =
        change.outcome == ResourceChange::kDeleted && label.empty()
            ? absl::StrCat("the deletion of ", change.key, " is stored")
            : absl::StrCat(change.key, " is stored as revision ",
                           change.revision);
    return AfterStoring(absl::Status(
        code, absl::StrCat(
                  message_prefix, ", but ",
                  label.empty() ? "" : absl::StrCat("variant ", label, " is "),
                  condition == WaitCondition::kReady ? "not ready: "
                                                     : "not applied: ",
                  cause)));
  };
  ChangeNotifier notifier(context, change.key);
  while (true) {
    storage::Resource resource;
    std::optional<Progress> progress;
    RETURN_IF_ERROR(context.store.Read([&](const storage::Snapshot& snapshot) {
      progress = ReadChangeProgress(context, snapshot, change, label, resource);
    }));
    if (!progress.has_value())
      return make_error(absl::StatusCode::kAborted,
                        "it was deleted after the write");
    change.progress = *progress;
    if (condition == WaitCondition::kReady ? progress->phase == Progress::kReady
                                           : progress->applied)
      return resource;
    if (progress->is_terminal)
      return make_error(absl::StatusCode::kFailedPrecondition,
                        progress->message);
    if (const absl::Status wait_status = notifier.Wait(call_context);
        !wait_status.ok()) {
      return make_error(
          wait_status.code(),
          absl::StrCat(progress->message, " (", wait_status.message(), ")"));
    }
  }
}

}  // namespace mutant::service
