#include "server/service/write/local_write_backend.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "manifest/json/json.h"
#include "server/service/progress.h"
#include "server/service/resource_transaction.h"
#include "server/service/revisions.h"
#include "server/service/service_context.h"
#include "server/service/write/idempotency.h"
#include "storage/records.h"
#include "storage/snapshot.h"
#include "storage/store.h"
#include "storage/transaction.h"

namespace mutant::service {
namespace {

void RestoreSpecs(const storage::Snapshot& snapshot,
                  std::vector<ResourceChange>& changes) {
  for (ResourceChange& change : changes) {
    if (!change.detail.contains("apiVersion")) continue;
    if (const std::optional<storage::Revision> revision =
            snapshot.GetRevision(change.key, change.revision))
      change.detail["spec"] = ParseJsonOrNull(revision->body)["spec"];
  }
}

class LocalResourceTransaction final : public ResourceTransaction {
 public:
  LocalResourceTransaction(const ServiceContext& context,
                           const WriteOptions& options,
                           storage::Transaction& transaction)
      : ResourceTransaction(context, options),
        transaction_(transaction),
        now_(context.Now()) {}

  absl::Status Read(
      absl::FunctionRef<void(const storage::Snapshot&)> read) override {
    read(transaction_);
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<storage::Resource> LoadResource(const Key& key) override {
    return transaction_.GetIncludingDeleted(key).value_or(
        storage::Resource{key});
  }

  absl::Status WriteRevision(LoadedResource& loaded, const Json& body,
                             storage::Revision revision) override {
    storage::Resource& resource = loaded.resource;
    if (!loaded.exists()) revision.incarnation = GenerateRandomHex(16);
    AppendRevision(transaction_, resource, body, std::move(revision), now_);
    // The API server's rejection applied to the previous revision.
    if (resource.sync_report.sync_error_reason == sync_error_reason::kRefused) {
      resource.sync_report.sync_error_reason.clear();
      resource.sync_report.sync_error_message.clear();
      transaction_.SetSyncReport(resource.key, resource.sync_report);
    }
    return absl::OkStatus();
  }

  void RequestRetry(LoadedResource& loaded) override {
    storage::SyncReport& report = loaded.resource.sync_report;
    report.sync_error_reason = report.sync_error_message = "";
    transaction_.RequestRetry(loaded.resource);
  }

  void RemoveResource(storage::Resource& resource, const std::string& author,
                      bool orphan) override {
    if (!resource.sync_cursor.cr_uid.empty() ||
        resource.sync_cursor.sent_revision > 0)
      transaction_.AddPendingDeletion(
          resource.key,
          {resource.latest.incarnation, resource.sync_cursor.cr_uid, orphan},
          now_);
    MarkResourceDeleted(transaction_, resource, author, now_);
  }

  storage::Transaction& transaction_;
  const absl::Time now_;
};

}  // namespace

absl::StatusOr<std::vector<ResourceChange>> LocalWriteBackend::Commit(
    const ServiceContext& context, const WriteOptions& options,
    const Key* /*only_key*/, WriteFunction write) {
  const std::string idempotency_key = options.ComputeIdempotencyKey();
  const absl::Status rollback_status = absl::CancelledError("validate_only");
  std::vector<ResourceChange> changes;
  const absl::Status status = context.store.Write(
      storage::Durability::kDurable, [&](storage::Transaction& transaction) {
        if (const auto record =
                idempotency_key.empty()
                    ? std::nullopt
                    : transaction.GetIdempotencyRecord(idempotency_key)) {
          ASSIGN_OR_RETURN(changes, ReplayChanges(*record, options));
          RestoreSpecs(transaction, changes);
          return absl::OkStatus();
        }
        LocalResourceTransaction resource_transaction(context, options,
                                                      transaction);
        ASSIGN_OR_RETURN(changes, write(resource_transaction));
        if (!idempotency_key.empty())
          transaction.PutIdempotencyRecord(
              idempotency_key, MakeIdempotencyRecord(options, changes),
              context.Now());
        return options.validate_only ? absl::Status(rollback_status)
                                     : absl::OkStatus();
      });
  if (!status.ok() && status != rollback_status) return status;
  return changes;
}

}  // namespace mutant::service
